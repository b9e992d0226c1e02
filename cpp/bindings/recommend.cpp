#include "bindings/top_lists.hpp"
#include "lrcore/ratings/entries.hpp"
#include "lrcore/ratings/top_products.hpp"

LRCORE_BINDINGS(module) {
  def(module, "top_products", top_products,
      [](Dense<const float> queries, Dense<const float> vectors, TopLists lists) {
        top_products(queries, vectors, lists);
      });
  def(module, "top_sparse_products", top_sparse_products);
  def(module, "residual_sums", residual_sums);
  def(module, "draw_entries", draw_entries);
}
