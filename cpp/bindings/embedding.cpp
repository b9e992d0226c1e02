#include "bindings/binding.hpp"
#include "lrcore/graph/paths.hpp"
#include "lrcore/linalg/chebyshev.hpp"
#include "lrcore/linalg/sparse_cholesky.hpp"

LRCORE_BINDINGS(module) {
  def(module, "shortest_paths", shortest_paths<float>, shortest_paths<double>);
  def(module, "extend_paths", extend_paths<float>, extend_paths<double>);
  def(module, "chebyshev_step", chebyshev_step<float>, chebyshev_step<double>);
  def(module, "plan_cholesky", plan_cholesky);
  def(module, "sparse_cholesky", sparse_cholesky);
  def(module, "cholesky_solve", cholesky_solve);
}
