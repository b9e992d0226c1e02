#include "bindings/binding.hpp"
#include "lrcore/linalg/column_sums.hpp"
#include "lrcore/linalg/nonnegative.hpp"
#include "lrcore/linalg/normal_product.hpp"
#include "lrcore/linalg/poisson.hpp"
#include "lrcore/linalg/split_gram.hpp"

LRCORE_BINDINGS(module) {
  def(module, "column_sums", column_sums<float>, column_sums<double>);
  def(module, "sparse_column_sums", sparse_column_sums<float>, sparse_column_sums<double>);
  def(module, "normal_product", normal_product<float>, normal_product<double>);
  def(module, "split_gram", split_gram<float>, split_gram<double>);
  def(module, "poisson_steps", poisson_steps<float>, poisson_steps<double>);
  def(module, "nonnegative_sweeps", nonnegative_sweeps<float>, nonnegative_sweeps<double>);
  def(module, "masked_nonnegative_sweeps", masked_nonnegative_sweeps<float>,
      masked_nonnegative_sweeps<double>);
}
