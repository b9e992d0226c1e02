// Draws each list from a longer pool of the best items, leaning to rare and to unlike ones.
//
// Within a pool, scores and rarities are scaled to [0, 1], and an item is worth
// (1 − novelty) score + novelty rarity. Each place goes to the item with the highest
// (1 − diversity) worth − diversity likeness, where likeness is its largest cosine with an item
// already listed, and at least 0: maximal marginal relevance (Carbonell and Goldstein 1998).
#pragma once

#include "lrcore/ratings/top_lists.hpp"

namespace lrcore {

// Adds `weight` times the values, scaled to [0, 1], to `worth`. Equal values add nothing.
inline void add_in_unit_range(float* worth, float weight, const float* values, Index count) {
  float least = values[0], most = values[0];
  for (Index j = 1; j < count; ++j)
    least = std::min(least, values[j]), most = std::max(most, values[j]);
  if (!(most > least)) return;
  for (Index j = 0; j < count; ++j) worth[j] += weight * ((values[j] - least) / (most - least));
}

inline Index first_largest(const float* values, Index count) {
  Index best = 0;
  for (Index j = 1; j < count; ++j) best = values[j] > values[best] ? j : best;
  return best;
}

// Of `lists`, only the caps and the result are used. `directions` are unit vectors, one per item.
inline void rerank_pools(Dense<const Code> pools, Dense<const float> pool_scores,
                         Span<const float> rarities, float novelty,
                         std::optional<Dense<const float>> directions, float diversity,
                         TopLists lists) {
  const Index n_items = rarities.size, width = pools.cols;
  lists.check(pools.rows, n_items);
  require(pool_scores.rows == pools.rows && pool_scores.cols == width &&
              (!directions || directions->rows == n_items),
          "rerank_pools: shapes do not match");
  constexpr float gone = -std::numeric_limits<float>::infinity();
  struct Workspace {
    std::vector<float> worth, rarity, gains;
    std::vector<Index> compared;  // how many of the listed items each gain accounts for
  };
  const double work = double(width * lists.items.cols * (directions ? directions->cols : 1));
  parallel_for_with<Workspace>(
      pools.rows, rows_for_work(work), [&](Index begin, Index end, Workspace& w) {
        for (Index i = begin; i < end; ++i) {
          const Code* const pool = pools.row(i);
          const Index count = std::find(pool, pool + width, -1) - pool;
          Code* const listed = lists.items.row(i);
          std::fill_n(listed, lists.items.cols, -1);
          std::fill_n(lists.scores.row(i), lists.items.cols, 0);
          if (!count) continue;
          w.worth.assign(count, 0), w.compared.assign(count, 0), w.rarity.resize(count);
          for (Index j = 0; j < count; ++j) {
            require(0 <= pool[j] && pool[j] < n_items, "rerank_pools: an item is out of range");
            w.rarity[j] = rarities[pool[j]];
          }
          add_in_unit_range(w.worth.data(), (1 - diversity) * (1 - novelty), pool_scores.row(i),
                            count);
          add_in_unit_range(w.worth.data(), (1 - diversity) * novelty, w.rarity.data(), count);
          w.gains = w.worth;
          // Gains only fall, so only the item in the lead need be brought up to date.
          for (Index rank = 0; rank < lists.items.cols;) {
            const Index j = first_largest(w.gains.data(), count);
            if (!(w.gains[j] > gone)) break;
            if (directions && w.compared[j] < rank) {
              for (Index& k = w.compared[j]; k < rank; ++k) {
                const float likeness =
                    dot(directions->row(pool[j]), directions->row(listed[k]), directions->cols);
                w.gains[j] = std::min(w.gains[j], w.worth[j] - diversity * likeness);
              }
              continue;
            }
            w.gains[j] = gone;
            if (!lists.caps().admits(pool[j], listed, rank)) continue;
            listed[rank] = pool[j];
            lists.scores(i, rank++) = pool_scores(i, j);
            if (rank % 256 == 0) poll_interrupt();
          }
        }
      });
}

}  // namespace lrcore
