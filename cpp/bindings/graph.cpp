#include "bindings/binding.hpp"
#include "lrcore/graph/observed_fit.hpp"
#include "lrcore/graph/weights.hpp"
#include "lrcore/linalg/cg.hpp"

LRCORE_BINDINGS(module) {
  def(module, "heat_weights", heat_weights<float>, heat_weights<double>);
  def(module, "larger_entries", larger_entries<float>, larger_entries<double>);
  def(module, "reconstruction_weights", reconstruction_weights<float, Dense<const float>>,
      reconstruction_weights<double, Dense<const double>>,
      reconstruction_weights<float, Csr<float>>, reconstruction_weights<double, Csr<double>>);
  def(module, "fit_observed", fit_observed<float>, fit_observed<double>);
  def(module, "column_dots", column_dots<float>, column_dots<double>);
  def(module, "cg_reduce", cg_reduce<float>, cg_reduce<double>);
  def(module, "cg_advance", cg_advance<float>, cg_advance<double>);
}
