#include "lrcore/ratings/gibbs.hpp"

#include "bindings/binding.hpp"

LRCORE_BINDINGS(module) {
  def(module, "draw_rows", draw_rows);
  def(module, "draw_effects", draw_effects);
}
