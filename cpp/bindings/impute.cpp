#include "bindings/binding.hpp"
#include "lrcore/impute/mixture.hpp"
#include "lrcore/impute/submatrices.hpp"

LRCORE_BINDINGS(module) {
  def(module, "mixture_expectations", mixture::expectations);
  def(module, "solve_submatrices", solve_submatrices);
}
