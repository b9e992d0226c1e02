#include "bindings/top_lists.hpp"
#include "lrcore/linalg/inverse.hpp"
#include "lrcore/ratings/blended_lists.hpp"
#include "lrcore/ratings/item_weights.hpp"
#include "lrcore/ratings/local_ridge.hpp"
#include "lrcore/ratings/windows.hpp"

LRCORE_BINDINGS(module) {
  def(module, "invert_definite", invert_definite<float>, invert_definite<double>);
  def(module, "multiply_by_triangle", multiply_by_triangle);
  def(module, "whole_gram", whole_gram<float>, whole_gram<double>);
  def(module, "top_weighted_sums", top_weighted_sums);
  def(module, "pair_weighted_sums", pair_weighted_sums);
  def(module, "strongest_products", strongest_products);
  def(module, "strongest_of_gram", strongest_of_gram);
  def(module, "solves_within_gram", solves_within_gram);
  def(module, "local_grams", local_grams);
  def(module, "local_solves", local_solves);
  def(module, "sampled_sparse_products", sampled_sparse_products);
  def(module, "top_blended", top_blended);
  def(module, "top_sparse_products", top_sparse_products);
  def(module, "window_terms", window_terms);
}
