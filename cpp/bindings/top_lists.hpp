// Converts KernelLists and Rounded of lrcore._ops.ratings.top_lists, which are tuples.
#pragma once

#include "bindings/binding.hpp"
#include "lrcore/ratings/rounded_items.hpp"
#include "lrcore/ratings/top_lists.hpp"

template <>
struct pybind11::detail::type_caster<lrcore::TopLists> {
  PYBIND11_TYPE_CASTER(lrcore::TopLists, const_name("TopLists"));

  bool load(handle source, bool) {
    using lrcore::bindings::view;
    if (!PyTuple_Check(source.ptr()) || PyTuple_GET_SIZE(source.ptr()) != 7) return false;
    const auto field = [&](int place) { return handle(PyTuple_GET_ITEM(source.ptr(), place)); };
    value.cap = field(4).cast<lrcore::Index>();
    return view(field(0), value.blocked) && view(field(1), value.allowed) &&
           view(field(2), value.available) && view(field(3), value.groups) &&
           view(field(5), value.items) && view(field(6), value.scores);
  }
};

template <class Byte, class Float>
struct pybind11::detail::type_caster<lrcore::RoundedItemsOf<Byte, Float>> {
  using Items = lrcore::RoundedItemsOf<Byte, Float>;
  PYBIND11_TYPE_CASTER(Items, const_name("Rounded"));

  bool load(handle source, bool) {
    using lrcore::bindings::view;
    if (!PyTuple_Check(source.ptr()) || PyTuple_GET_SIZE(source.ptr()) != 5) return false;
    const auto field = [&](int place) { return handle(PyTuple_GET_ITEM(source.ptr(), place)); };
    return view(field(0), value.vectors) && view(field(1), value.scales) &&
           view(field(2), value.order) && view(field(3), value.bytes) &&
           view(field(4), value.terms);
  }
};
