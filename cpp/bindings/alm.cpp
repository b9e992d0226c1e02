#include "lrcore/ratings/alm.hpp"

#include "bindings/binding.hpp"

template <class T>
struct pybind11::detail::type_caster<lrcore::AlmShared<T>> {
  PYBIND11_TYPE_CASTER(lrcore::AlmShared<T>, const_name("AlmShared"));

  bool load(handle source, bool) {
    const auto take = [&](const char* name, auto& field) {
      return lrcore::bindings::view(source.attr(name), field);
    };
    value.rank = source.attr("rank").cast<lrcore::Index>();
    value.unit = source.attr("unit").cast<T>();
    value.slack = source.attr("slack").cast<T>();
    value.row_ridge = source.attr("row_ridge").cast<T>();
    value.settle = source.attr("settle").cast<bool>();
    return take("columns", value.columns) && take("right", value.right);
  }
};

LRCORE_BINDINGS(module) { def(module, "alm_pass", alm_pass<float>, alm_pass<double>); }
