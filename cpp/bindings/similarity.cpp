#include "lrcore/ratings/neighbors.hpp"

#include "bindings/top_lists.hpp"

// These convert the tuples of the same names in lrcore._ops.ratings.similarity.
template <>
struct pybind11::detail::type_caster<lrcore::Similarity> {
  PYBIND11_TYPE_CASTER(lrcore::Similarity, const_name("Similarity"));

  bool load(handle source, bool) {
    using lrcore::bindings::view;
    value.own = source.attr("own").cast<bool>();
    value.recenter = source.attr("recenter").cast<bool>();
    value.shrinkage = source.attr("shrinkage").cast<double>();
    return view(source.attr("queries"), value.queries) &&
           view(source.attr("columns"), value.columns);
  }
};

template <>
struct pybind11::detail::type_caster<lrcore::Neighborhood> {
  PYBIND11_TYPE_CASTER(lrcore::Neighborhood, const_name("Neighborhood"));

  bool load(handle source, bool) {
    value.similarity = source.attr("similarity").cast<lrcore::Similarity>();
    value.k = source.attr("k").cast<lrcore::Code>();
    value.damping = source.attr("damping").cast<float>();
    return lrcore::bindings::view(source.attr("deviations"), value.deviations);
  }
};

LRCORE_BINDINGS(module) {
  def(module, "similarity_rows", similarity_rows);
  def(module, "neighbor_scores", neighbor_scores);
  def(module, "top_by_similar_users", top_by_similar_users);
  def(module, "top_by_similar_items", top_by_similar_items);
  def(module, "top_similarities", top_similarities);
}
