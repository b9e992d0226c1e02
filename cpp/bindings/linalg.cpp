#include "bindings/binding.hpp"
#include "lrcore/core/finite.hpp"
#include "lrcore/linalg/products.hpp"
#include "lrcore/linalg/sparse_layout.hpp"
#include "lrcore/linalg/sparse_products.hpp"

LRCORE_BINDINGS(module) {
  def(module, "multiply", multiply<float>, multiply<double>);
  def(module, "cross_product", cross_product<float>, cross_product<double>);
  def(module, "sparse_multiply", sparse_multiply<float>, sparse_multiply<double>);
  def(module, "sampled_products", sampled_products<float>, sampled_products<double>);
  def(module, "pair_products", pair_products<float>, pair_products<double>);
  def(module, "group_by_row", group_by_row<float>, group_by_row<double>, group_by_row<Code>);
  def(module, "transpose", transpose<float>, transpose<double>, transpose<Code>);
  def(module, "potrf", blas::potrf<double>);
  def(module, "pstrf", blas::pstrf<double>);
  def(module, "trtri", blas::trtri<double>);
  def(module, "disorder", disorder);
  def(module, "all_finite", all_finite<float>, all_finite<double>);
}
