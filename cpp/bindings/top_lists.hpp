// Converts lrcore.recommend.parts.filters.TopLists.
#pragma once

#include "bindings/binding.hpp"
#include "lrcore/ratings/top_lists.hpp"

template <>
struct pybind11::detail::type_caster<lrcore::TopLists> {
  PYBIND11_TYPE_CASTER(lrcore::TopLists, const_name("TopLists"));

  bool load(handle source, bool) {
    using lrcore::bindings::view;
    return view(source.attr("blocked"), value.blocked) &&
           view(source.attr("allowed"), value.allowed) &&
           view(source.attr("available"), value.available) &&
           view(source.attr("items"), value.items) && view(source.attr("scores"), value.scores);
  }
};
