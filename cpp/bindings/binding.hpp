// What every binding file needs: conversions from NumPy and SciPy to our views, and registration.
//
// Nothing is copied or cast. An array of the wrong dtype or layout matches no overload, which
// raises TypeError; a non-const view needs a writable array.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "lrcore/core/arrays.hpp"

namespace lrcore::bindings {

namespace py = pybind11;

inline std::vector<void (*)(py::module_&)>& topics() {
  static std::vector<void (*)(py::module_&)> registered;
  return registered;
}

// Binds the functions as overloads of `name`, to run without the GIL.
template <class... Functions>
void def(py::module_& module, const char* name, Functions... functions) {
  (module.def(name, functions, py::call_guard<py::gil_scoped_release>()), ...);
}

template <class T>
bool is_array_of(py::handle source, int dimensions) {
  if (!py::isinstance<py::array_t<std::remove_const_t<T>, 0>>(source)) return false;
  const auto array = py::reinterpret_borrow<py::array>(source);
  if (array.ndim() != dimensions || !(std::is_const_v<T> || array.writeable())) return false;
  if (array.size() == 0) return true;
  const int last = dimensions - 1;
  return (array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) &&
         (array.shape(last) == 1 || array.strides(last) == sizeof(T));
}

template <class T>
bool view(py::handle source, Span<T>& span) {
  if (!is_array_of<T>(source, 1)) return false;
  const auto array = py::reinterpret_borrow<py::array>(source);
  span = {static_cast<T*>(const_cast<void*>(array.data())), array.shape(0)};
  return true;
}

template <class T>
bool view(py::handle source, Dense<T>& dense) {
  if (!is_array_of<T>(source, 2)) return false;
  const auto array = py::reinterpret_borrow<py::array>(source);
  const Index rows = array.shape(0), cols = array.shape(1);
  const Index stride = rows > 1 && cols > 0 ? array.strides(0) / Index(sizeof(T)) : cols;
  dense = {static_cast<T*>(const_cast<void*>(array.data())), rows, cols, stride};
  return stride >= cols;
}

// Checks sizes only: lrcore._ops.csr.as_csr checks the indices, once, where a matrix enters.
inline bool view(py::handle source, Pattern& pattern) {
  Span<const Code> indptr, indices;
  if (!py::hasattr(source, "indptr") || !py::str("csr").equal(source.attr("format")) ||
      !view(source.attr("indptr"), indptr) || !view(source.attr("indices"), indices))
    return false;
  const auto [rows, cols] = source.attr("shape").cast<std::pair<Index, Index>>();
  require(indptr.size == rows + 1 && indptr[0] == 0 && indptr[rows] <= indices.size,
          "the sparse matrix's row pointers do not match its shape");
  pattern = {indptr.data, indices.data, rows, cols};
  return true;
}

template <class T>
bool view(py::handle source, Csr<T>& csr) {
  Span<const T> values;
  if (!view(source, static_cast<Pattern&>(csr)) || !view(source.attr("data"), values)) return false;
  require(values.size >= csr.entries(), "the sparse matrix has fewer values than indices");
  csr.values = values.data;
  return true;
}

template <class T>
bool view(py::handle source, std::optional<T>& optional) {
  return source.is_none() || view(source, optional.emplace());
}

template <class View>
struct ViewCaster {
  PYBIND11_TYPE_CASTER(View, py::detail::const_name("array"));
  bool load(py::handle source, bool) { return view(source, value); }
};

}  // namespace lrcore::bindings

namespace pybind11::detail {
template <class T>
struct type_caster<lrcore::Span<T>> : lrcore::bindings::ViewCaster<lrcore::Span<T>> {};
template <class T>
struct type_caster<lrcore::Dense<T>> : lrcore::bindings::ViewCaster<lrcore::Dense<T>> {};
template <class T>
struct type_caster<lrcore::Csr<T>> : lrcore::bindings::ViewCaster<lrcore::Csr<T>> {};
template <>
struct type_caster<lrcore::Pattern> : lrcore::bindings::ViewCaster<lrcore::Pattern> {};
}  // namespace pybind11::detail

// Opens a file's list of bindings, which the module collects at import. The number keeps the
// names apart when files are compiled together.
#define LRCORE_BINDINGS(module) LRCORE_NUMBERED_BINDINGS(module, __COUNTER__)
#define LRCORE_NUMBERED_BINDINGS(module, number) LRCORE_TOPIC(module, number)
#define LRCORE_TOPIC(module, number)                                                      \
  using namespace lrcore;                                                                 \
  using lrcore::bindings::def;                                                            \
  static void bind_##number(pybind11::module_&);                                          \
  static const bool added_##number = (bindings::topics().push_back(bind_##number), true); \
  static void bind_##number(pybind11::module_& module)
