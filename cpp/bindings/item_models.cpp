#include "bindings/top_lists.hpp"
#include "lrcore/linalg/inverse.hpp"
#include "lrcore/ratings/blended_lists.hpp"
#include "lrcore/ratings/item_weights.hpp"
#include "lrcore/ratings/local_ridge.hpp"

// Converts lrcore._ops.ratings.item_weights.Catalogue.
template <>
struct pybind11::detail::type_caster<lrcore::Catalogue> {
  PYBIND11_TYPE_CASTER(lrcore::Catalogue, const_name("Catalogue"));

  bool load(handle source, bool) {
    using lrcore::bindings::view;
    return view(source.attr("basis"), value.basis) && view(source.attr("scales"), value.scales) &&
           view(source.attr("priors"), value.priors) &&
           view(source.attr("lengths"), value.lengths) && view(source.attr("order"), value.order) &&
           view(source.attr("places"), value.places) &&
           view(source.attr("run_bounds"), value.run_bounds);
  }
};

LRCORE_BINDINGS(module) {
  module.attr("catalogue_run") = Catalogue::run;
  def(module, "invert_definite", invert_definite<float>, invert_definite<double>);
  def(module, "lower_gram", lower_gram<float>, lower_gram<double>);
  def(module, "top_weighted_sums", top_weighted_sums);
  def(module, "pair_weighted_sums", pair_weighted_sums);
  def(module, "strongest_products", strongest_products);
  def(module, "local_grams", local_grams);
  def(module, "local_solves", local_solves);
  def(module, "sampled_sparse_products", sampled_sparse_products);
  def(module, "top_blended", top_blended);
}
