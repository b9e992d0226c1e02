#include "bindings/binding.hpp"
#include "lrcore/graph/descent.hpp"
#include "lrcore/graph/sketch_search.hpp"
#include "lrcore/graph/sparse_search.hpp"
#include "lrcore/graph/tile_search.hpp"
#include "lrcore/graph/tree_search.hpp"

// A struct of views is read from a Python tuple with the same fields in the same order.
namespace lrcore::bindings {

bool view(py::handle source, Index& number) {
  number = source.cast<Index>();
  return true;
}

template <class... Fields>
bool view_fields(py::handle source, Fields&... fields) {
  if (!py::isinstance<py::tuple>(source) || py::len(source) != sizeof...(fields)) return false;
  Py_ssize_t position = 0;
  return (view(PyTuple_GET_ITEM(source.ptr(), position++), fields) && ...);
}

template <class T>
bool view_struct(py::handle source, NeighborLists<T>& lists) {
  return view_fields(source, lists.indices, lists.squared, lists.first_row, lists.first_query);
}

template <class T>
bool view_struct(py::handle source, Screened<T>& rows) {
  return view_fields(source, rows.exact, rows.centred, rows.halves);
}

template <class T>
bool view_struct(py::handle source, KdTree<T>& tree) {
  return view_fields(source, tree.order, tree.panels, tree.boxes, tree.lowest);
}

template <class Struct>
struct StructCaster {
  PYBIND11_TYPE_CASTER(Struct, py::detail::const_name("tuple"));
  bool load(py::handle source, bool) { return view_struct(source, value); }
};

}  // namespace lrcore::bindings

namespace pybind11::detail {
using lrcore::bindings::StructCaster;
template <class T>
struct type_caster<lrcore::NeighborLists<T>> : StructCaster<lrcore::NeighborLists<T>> {};
template <class T>
struct type_caster<lrcore::Screened<T>> : StructCaster<lrcore::Screened<T>> {};
template <class T>
struct type_caster<lrcore::KdTree<T>> : StructCaster<lrcore::KdTree<T>> {};
}  // namespace pybind11::detail

LRCORE_BINDINGS(module) {
  def(module, "centre_rows", centre_rows<float>, centre_rows<double>);
  def(module, "search_tiles", search_tiles<float>, search_tiles<double>);
  def(module, "search_directly", search_directly<float>, search_directly<double>);
  def(module, "search_sparse", search_sparse<float>, search_sparse<double>);
  def(module, "kd_order", kd_order<float>, kd_order<double>);
  def(module, "fill_tree", fill_tree<float>, fill_tree<double>);
  def(module, "search_tree", search_tree<float>, search_tree<double>);
  def(module, "sketch_rows", sketch_rows<float>, sketch_rows<double>);
  def(module, "search_sketches", search_sketches<float>, search_sketches<double>);
  def(module, "rank_candidates", rank_candidates<float>, rank_candidates<double>);
  def(module, "join_leaves", join_leaves);
  def(module, "descend", descend);
}
