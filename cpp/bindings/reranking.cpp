#include "lrcore/ratings/reranking.hpp"

#include "bindings/top_lists.hpp"
#include "lrcore/ratings/overlaps.hpp"

LRCORE_BINDINGS(module) {
  def(module, "rerank_pools", rerank_pools);
  def(module, "add_column_squares", add_column_squares);
}
