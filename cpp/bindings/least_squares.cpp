#include "bindings/row_system.hpp"
#include "lrcore/ratings/row_gradients.hpp"

LRCORE_BINDINGS(module) {
  module.def("float_lanes", [] { return lanes<float>; });
  def(module, "solve_rows", solve_rows);
  def(module, "refine_rows", refine_rows);
  def(module, "weighted_squares", weighted_squares);
}
