#include "bindings/binding.hpp"
#include "lrcore/kernel/leave_one_out.hpp"
#include "lrcore/kernel/nystrom.hpp"
#include "lrcore/kernel/ridge.hpp"

// Reads lrcore._ops.kernel_tiles.Packed.
template <class T>
struct pybind11::detail::type_caster<lrcore::Landmarks<T>> {
  PYBIND11_TYPE_CASTER(lrcore::Landmarks<T>, const_name("Packed"));

  bool load(handle source, bool) {
    using namespace lrcore;
    const object points = source.attr("points");
    if (!(bindings::view(points, value.points.template emplace<0>()) ||
          bindings::view(points, value.points.template emplace<1>())) ||
        !bindings::view(source.attr("norms"), value.norms))
      return false;
    value.term = Term(source.attr("term").cast<int>());
    value.finish = Finish(source.attr("finish").cast<int>());
    value.scale = source.attr("scale").cast<double>();
    value.gamma = source.attr("gamma").cast<double>();
    value.coef0 = source.attr("coef0").cast<double>();
    value.degree = source.attr("degree").cast<Index>();
    return true;
  }
};

LRCORE_BINDINGS(module) {
  module.def("panel_bytes", [] { return panel_packs * register_bytes; });
  def(module, "kernel_features", kernel_features<float>, kernel_features<double>);
  def(module, "nearest_landmarks", nearest_landmarks<float>, nearest_landmarks<double>);
  def(module, "accept_proposals", accept_proposals);
  def(module, "leave_one_out_gradient", leave_one_out_gradient<float>,
      leave_one_out_gradient<double>);
  def(module, "misfit_gradient", misfit_gradient<float>, misfit_gradient<double>);
  def(module, "threaded_cholesky", threaded_cholesky<float>, threaded_cholesky<double>);
  def(module, "solve_with_cholesky", solve_with_cholesky<float>, solve_with_cholesky<double>);
}
