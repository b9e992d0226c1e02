#include "bindings/binding.hpp"
#include "lrcore/graph/weights.hpp"

LRCORE_BINDINGS(module) {
  def(module, "heat_weights", heat_weights<float>, heat_weights<double>);
  def(module, "larger_entries", larger_entries<float>, larger_entries<double>);
  def(module, "reconstruction_weights", reconstruction_weights<float, Dense<const float>>,
      reconstruction_weights<double, Dense<const double>>,
      reconstruction_weights<float, Csr<float>>, reconstruction_weights<double, Csr<double>>);
}
