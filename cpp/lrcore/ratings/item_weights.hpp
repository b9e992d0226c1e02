// The sparse steps of an item-to-item linear model: co-occurrence counts, and top-n lists.
#pragma once

#include "lrcore/linalg/product_row.hpp"
#include "lrcore/linalg/sparse_products.hpp"
#include "lrcore/ratings/top_rounded.hpp"

namespace lrcore {

// out = a · b, where that is symmetric. `out` must hold zeros.
template <class T>
void whole_gram(Csr<float> a, Csr<float> b, Dense<T> out) {
  require(a.cols == b.rows && a.rows == b.cols && out.rows == a.rows && out.cols == a.rows,
          "whole_gram: shapes do not match");
  const auto holds_ones = [](const Csr<float>& matrix) {
    return std::all_of(matrix.values, matrix.values + matrix.entries(),
                       [](float x) { return x == 1; });
  };
  // Counting takes little more than half the time of adding products.
  const bool counts = holds_ones(a) && holds_ones(b);
  parallel_for_with<Buffer<Code>>(a.rows, 8, [&](Index begin, Index end, Buffer<Code>& tally) {
    for (Code i = Code(begin); i < end; ++i) {
      T* const sums = out.row(i);
      if (counts) {
        tally.assign(out.cols, 0);
        for_each_term(a, i, b, [&](Code column, float) { ++tally[column]; }, i);
        std::copy(tally.begin() + i, tally.end(), sums + i);
      } else {
        for_each_term<T>(a, i, b, [&](Code column, T term) { sums[column] += term; }, i);
      }
    }
  });
  constexpr Index tile = 64;
  parallel_for(out.rows, tile, [&](Index begin, Index end) {
    for (Index j = 0; j < end; ++j)
      for (Index i = std::max(begin, j + 1); i < end; ++i) out(i, j) = out(j, i);
  });
}

// Lists by the entries of the sparse product a · b.
inline void top_sparse_products(Csr<float> a, Csr<float> b, TopLists lists) {
  require(a.cols == b.rows, "top_sparse_products: shapes do not match");
  lists.check(a.rows, b.cols);
  struct Workspace {
    ProductRow row;
    TopK<float> best;
  };
  for_tiles_of_lists<Workspace>(a.rows, 16, [&](Index begin, Index end, Workspace& work) {
    for (Index i = begin; i < end; ++i) {
      lists.start(work.best);
      work.row.compute(a, i, b);
      const ProductRow::Entries found = work.row.drain();
      work.best.scan(found.values, found.size, 0, [&](Index e) {
        if (lists.permits(i, found.columns[e])) work.best.offer(found.values[e], found.columns[e]);
        return false;  // it has entered under its own number
      });
      if (work.best.threshold() < 0) {  // the zeros count too
        const float* sums = work.row.compute(a, i, b);
        // Once the list is full and holds nothing below 0, a later zero loses the tie.
        for (Code item = 0; item < b.cols && work.best.threshold() < 0; ++item)
          if (sums[item] == 0 && lists.permits(i, item)) work.best.offer(0, item);
      }
      lists.write(i, work.best);
      poll_interrupt();
    }
  });
}

// Lists by the score priors[item] + (histories · weights)[row, k], where item = modelled[k].
// `modelled` ascends, and an item that it lacks has only its prior.
inline void top_weighted_sums(Csr<float> histories, Dense<const float> weights,
                              Span<const Code> modelled, Span<const float> priors, TopLists lists) {
  require(histories.cols == weights.rows && modelled.size == weights.cols &&
              std::is_sorted(modelled.begin(), modelled.end()),
          "top_weighted_sums: shapes do not match");
  // Many rows share a narrow panel of the weights, copied so that it stays in the cache.
  const Index tile_rows = std::clamp<Index>(ceil_div(histories.rows, 4), 1, 2048);
  const bool shares = tile_rows * histories.entries() > 2 * histories.rows * weights.rows;
  const Index items_per_column =
      std::max<Index>(priors.size / std::max<Index>(modelled.size, 1), 1);
  const Index tile_items = std::min<Index>((shares ? 64 : 1024) * items_per_column, 4096);
  struct Workspace {
    Buffer<float> panel, sums;
  };
  fill_top_lists<Workspace>(
      histories.rows, priors.size, histories.rows > 4 ? tile_rows : 4, tile_items, lists,
      [&](Index first_row, Index first_item, Dense<float> tile, Workspace& workspace) {
        const auto column_of = [&](Index item) {
          return std::lower_bound(modelled.begin(), modelled.end(), item) - modelled.begin();
        };
        const Index left = column_of(first_item), right = column_of(first_item + tile.cols);
        Dense<const float> panel = weights.col_range(left, right);
        if (shares) {
          const Dense<float> copy = scratch(workspace.panel, panel.rows, panel.cols);
          for (Index k = 0; k < panel.rows; ++k) std::copy_n(panel.row(k), panel.cols, copy.row(k));
          panel = copy;
        }
        float* sums = scratch(workspace.sums, 1, panel.cols).data;
        for (Index i = 0; i < tile.rows; ++i) {
          const Index first = histories.begin(first_row + i);
          combine_rows(histories.indices + first, histories.values + first,
                       histories.count(first_row + i), panel, sums);
          std::copy_n(priors.data + first_item, tile.cols, tile.row(i));
          if (panel.cols == tile.cols) {
            add_scaled(tile.row(i), 1.0f, sums, tile.cols);
          } else {
            for (Index k = left; k < right; ++k)
              tile(i, modelled[k] - first_item) += sums[k - left];
          }
        }
        poll_interrupt();
      });
}

// out[e] = (histories · weights[places])[rows[e], columns[e]]. A negative number gives zeros.
inline void pair_weighted_sums(Csr<float> histories, Span<const Code> places,
                               Dense<const float> weights, Span<const Code> rows,
                               Span<const Code> columns, Span<float> out) {
  require(histories.cols <= places.size && rows.size == out.size && columns.size == out.size,
          "pair_weighted_sums: shapes do not match");
  parallel_for(out.size, rows_for_work(histories, 8), [&](Index begin, Index end) {
    for (Index e = begin; e < end; ++e) {
      require(rows[e] < histories.rows && columns[e] < weights.cols,
              "pair_weighted_sums: index out of range");
      float sum = 0;
      if (rows[e] >= 0 && columns[e] >= 0)
        for (Index f = histories.begin(rows[e]); f < histories.end(rows[e]); ++f)
          if (const Code place = places[histories.indices[f]]; place >= 0 && place < weights.rows)
            sum += histories.values[f] * weights(place, columns[e]);
      out[e] = sum;
    }
  });
}

}  // namespace lrcore
