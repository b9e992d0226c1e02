// Converts lrcore.recommend.parts.least_squares.RowSystem.
#pragma once

#include "bindings/binding.hpp"
#include "lrcore/ratings/row_system.hpp"

template <>
struct pybind11::detail::type_caster<lrcore::RowSystem> {
  PYBIND11_TYPE_CASTER(lrcore::RowSystem, const_name("RowSystem"));

  bool load(handle source, bool) {
    const auto take = [&](const char* name, auto& field) {
      return lrcore::bindings::view(source.attr(name), field);
    };
    value.confidence = source.attr("confidence").cast<std::optional<float>>();
    value.bias_ridge = source.attr("bias_ridge").cast<std::optional<float>>();
    return take("rows", value.rows) && take("vectors", value.vectors) &&
           take("ridges", value.ridges) && take("offsets", value.offsets) &&
           take("weights", value.weights) && take("ridge_shape", value.ridge_shape) &&
           take("base", value.base) && take("pulls", value.pulls);
  }
};
