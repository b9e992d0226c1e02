#include "bindings/top_lists.hpp"
#include "lrcore/ratings/entries.hpp"
#include "lrcore/ratings/top_rounded.hpp"

LRCORE_BINDINGS(module) {
  def(module, "round_vectors", round_vectors);
  def(module, "top_of_rounded", top_of_rounded);
  def(module, "residual_sums", residual_sums);
  def(module, "draw_entries", draw_entries);
}
