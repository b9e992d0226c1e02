// Top-n lists by the score queries[row] · vectors[item].
//
// No score exceeds the product of the two lengths, and rarely used items have short vectors. So a
// large batch takes the items from the longest down, and each row stops once its list is settled.
#pragma once

#include <cmath>
#include <numeric>

#include "lrcore/ratings/top_lists.hpp"

namespace lrcore {

inline void top_of_every_product(Dense<const float> queries, Dense<const float> vectors,
                                 TopLists lists) {
  const Index tile_rows = std::clamp<Index>(round_up(ceil_div(queries.rows, 8), 8), 32, 192);
  fill_top_lists<char>(
      queries.rows, vectors.rows, tile_rows, 1040, lists,
      [&](Index first_row, Index first_item, Dense<float> tile, char&) {
        blas::gemm(queries.row_range(first_row, first_row + tile.rows), blas::plain,
                   vectors.row_range(first_item, first_item + tile.cols), blas::transposed, tile);
      });
}

// At least the true length, whatever the rounding here and in a product. NaN counts as infinite.
inline float length_bound(const float* vector, Index size) {
  const float length = std::sqrt(dot(vector, vector, size) + 1e-30f) * (1.001f + 1e-7f * size);
  return std::isnan(length) ? std::numeric_limits<float>::infinity() : length;
}

// The available items, from the longest vector down.
struct ItemsByLength {
  std::vector<Code> items, places;  // an item that is not available has a place past the end
  std::vector<float> lengths;       // by item
  Buffer<float> buffer;
  Dense<float> vectors;

  ItemsByLength(Dense<const float> given, const std::optional<Span<const bool>>& available)
      : places(given.rows, Code(given.rows)), lengths(given.rows) {
    for (Code item = 0; item < given.rows; ++item) {
      lengths[item] = length_bound(given.row(item), given.cols);
      if (!available || (*available)[item]) items.push_back(item);
    }
    std::stable_sort(items.begin(), items.end(),
                     [&](Code a, Code b) { return lengths[a] > lengths[b]; });
    vectors = scratch(buffer, items.size(), given.cols);
    for (Code place = 0; place < vectors.rows; ++place) {
      places[items[place]] = place;
      std::copy_n(given.row(items[place]), given.cols, vectors.row(place));
    }
  }
};

inline void top_of_long_products(Dense<const float> queries, Dense<const float> vectors,
                                 TopLists lists) {
  lists.check(queries.rows, vectors.rows);
  const ItemsByLength sorted(vectors, lists.available);
  constexpr Index tile_rows = 192, first_items = 256, most_items = 1040;
  struct Workspace {
    Buffer<float> queries, scores;
    std::vector<TopK<float>> best;
    std::vector<Index> open;
    std::vector<Code> blocked;
  };
  parallel_for_with<Workspace>(
      queries.rows, tile_rows, [&](Index begin, Index end, Workspace& work) {
        work.best.resize(end - begin);
        for (auto& best : work.best) lists.start(best);
        work.open.resize(end - begin);
        std::iota(work.open.begin(), work.open.end(), begin);
        const Index first_blocked = lists.blocked ? lists.blocked->begin(begin) : 0;
        work.blocked.resize(lists.blocked ? lists.blocked->begin(end) - first_blocked : 0);
        for (Index e = 0; e < Index(work.blocked.size()); ++e)
          work.blocked[e] = sorted.places[lists.blocked->indices[first_blocked + e]];

        for (Index first = 0, count; first < sorted.vectors.rows; first += count) {
          count = std::min(std::clamp(first, first_items, most_items), sorted.vectors.rows - first);
          const float longest = sorted.lengths[sorted.items[first]];
          std::erase_if(work.open, [&](Index i) {
            return length_bound(queries.row(i), queries.cols) * longest <
                   work.best[i - begin].threshold();
          });
          if (work.open.empty()) break;
          const Dense<float> open = scratch(work.queries, work.open.size(), queries.cols);
          for (Index k = 0; k < open.rows; ++k)
            std::copy_n(queries.row(work.open[k]), open.cols, open.row(k));
          // Blocked items outside the tile land in a spare column, which saves a branch.
          const Dense<float> tile = scratch(work.scores, open.rows, count + 16).col_range(0, count);
          blas::gemm(open, blas::plain, sorted.vectors.row_range(first, first + count),
                     blas::transposed, tile);
          for (Index k = 0; k < open.rows; ++k) {
            const Index i = work.open[k];
            float* const scores = tile.row(k);
            if (lists.blocked)
              for (Index e = lists.blocked->begin(i), last = lists.blocked->end(i); e < last; ++e)
                scores[std::min<std::uint32_t>(work.blocked[e - first_blocked] - first, count)] =
                    -std::numeric_limits<float>::infinity();
            TopK<float>& best = work.best[i - begin];
            best.scan(scores, count, 0, [&](Index j) {
              best.offer(scores[j], sorted.items[first + j]);
              return false;  // it has entered under its own number
            });
          }
          poll_interrupt();
        }
        for (Index i = begin; i < end; ++i) lists.write(i, work.best[i - begin]);
      });
}

// For a query or two, where BLAS would spend longer packing the items than multiplying.
inline void top_of_few_products(Dense<const float> queries, Dense<const float> vectors,
                                TopLists lists) {
  fill_top_lists<char>(queries.rows, vectors.rows, 1, 1024, lists,
                       [&](Index row, Index first, Dense<float> tile, char&) {
                         for (Index j = 0; j < tile.cols; ++j)
                           tile(0, j) = dot(queries.row(row), vectors.row(first + j), vectors.cols);
                       });
}

inline void top_products(Dense<const float> queries, Dense<const float> vectors, TopLists lists) {
  require(queries.cols == vectors.cols, "top_products: shapes do not match");
  if (queries.rows <= 2) return top_of_few_products(queries, vectors, lists);
  const bool worth_sorting = queries.rows >= 512 && vectors.rows >= 512 && !lists.allowed;
  (worth_sorting ? top_of_long_products : top_of_every_product)(queries, vectors, lists);
}

}  // namespace lrcore
