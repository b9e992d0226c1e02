#include "bindings/row_system.hpp"
#include "bindings/top_lists.hpp"
#include "lrcore/linalg/inverse.hpp"
#include "lrcore/ratings/item_weights.hpp"
#include "lrcore/ratings/row_gradients.hpp"

LRCORE_BINDINGS(module) {
  module.def("float_lanes", [] { return lanes<float>; });
  def(module, "solve_rows", solve_rows);
  def(module, "refine_rows", refine_rows);
  def(module, "invert_definite", invert_definite<float>, invert_definite<double>);
  def(module, "shared_counts", shared_counts<float>, shared_counts<double>);
  def(module, "top_weighted_sums", top_weighted_sums);
  def(module, "pair_weighted_sums", pair_weighted_sums);
}
