// aᵀ a for a dense matrix in which many columns are mostly zero, as dummies and image borders are.
#pragma once

#include <numeric>

#include "lrcore/linalg/products.hpp"
#include "lrcore/linalg/sparse_products.hpp"

namespace lrcore {

template <class T>
struct SplitGramSpace {
  Buffer<T> gathered, product, values, sorted_values;
  std::vector<Code> slots, row_ends, starts, rows;
};

// `out` gets the lower triangle of a[:, full]ᵀ a[:, full], and then a[:, rare]ᵀ a, both by rows.
// The first is BLAS's; the second visits only the non-zeros of the `rare` columns.
template <class T>
void split_gram(Dense<const T> a, Span<const Code> full, Span<const Code> rare, Span<double> out) {
  const Index square = full.size * full.size;
  require(out.size == square + rare.size * a.cols, "split_gram: shapes do not match");
  for (const auto& columns : {full, rare})
    for (const Code j : columns) require(0 <= j && j < a.cols, "split_gram: no such column");
  const auto add_tile = [&](Dense<const T> tile, double* sums, SplitGramSpace<T>& own) {
    const Dense<T> gathered = scratch(own.gathered, tile.rows, full.size);
    own.values.resize(tile.rows * rare.size + 1);
    own.slots.resize(own.values.size());
    own.row_ends.resize(tile.rows);
    T* values = own.values.data();
    Code *slots = own.slots.data(), count = 0;
    for (Index i = 0; i < tile.rows; ++i) {
      const T* row = tile.row(i);
      for (Index j = 0; j < full.size; ++j) gathered(i, j) = row[full[j]];
      for (Index j = 0; j < rare.size; ++j) {  // without a branch, which would be mispredicted
        slots[count] = Code(j);
        count += (values[count] = row[rare[j]]) != 0;
      }
      own.row_ends[i] = count;
    }
    add_cross_product<T>(gathered, gathered, {sums, full.size, full.size, full.size}, own.product);

    // A counting sort by column. Placing an entry advances its start to the next column's.
    own.starts.assign(rare.size + 2, 0);
    for (Index e = 0; e < count; ++e) ++own.starts[slots[e] + 2];
    std::partial_sum(own.starts.begin(), own.starts.end(), own.starts.begin());
    own.rows.resize(count);
    own.sorted_values.resize(count);
    for (Index i = 0, e = 0; i < tile.rows; ++i) {
      for (; e < own.row_ends[i]; ++e) {
        const Code place = own.starts[slots[e] + 1]++;
        own.rows[place] = Code(i);
        own.sorted_values[place] = values[e];
      }
    }
    const Csr<T> by_column{{own.starts.data(), own.rows.data(), rare.size, tile.rows},
                           own.sorted_values.data()};
    const Dense<T> product = scratch(own.product, rare.size, a.cols);
    multiply_rows<T>(by_column, 0, rare.size, tile, 0, product);
    for (Index e = 0; e < rare.size * a.cols; ++e) sums[square + e] += product.data[e];
  };
  // Few groups of tiles, because each group has a partial sum as large as the result.
  constexpr Index tile_rows = 1024;
  const Index group = tile_rows * std::clamp<Index>(ceil_div(a.rows, 8 * tile_rows), 1, 8);
  std::fill(out.begin(), out.end(), 0.0);
  parallel_sum_with<SplitGramSpace<T>>(
      a.rows, group, out, [&](Index begin, Index end, double* sums, SplitGramSpace<T>& own) {
        for (Index top = begin; top < end; top += tile_rows)
          add_tile(a.row_range(top, std::min(end, top + tile_rows)), sums, own);
      });
}

}  // namespace lrcore
