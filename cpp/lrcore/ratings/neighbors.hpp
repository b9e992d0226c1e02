// Neighbourhood scores: Σ s·d / (damping + Σ s) over the k most similar neighbours that have a
// deviation d to offer, and whose similarity s is positive. Those tied for the last places share
// them.
#pragma once

#include <array>

#include "lrcore/ratings/similarity.hpp"
#include "lrcore/ratings/top_lists.hpp"

namespace lrcore {

struct Neighborhood {
  Similarity similarity;
  Span<const float> deviations;  // one for each entry of similarity.columns
  Code k;
  float damping;

  void check(Span<const Code> rows) const {
    similarity.check(rows);
    require(deviations.size == similarity.columns.entries() && k > 0,
            "neighbourhood: shapes do not match");
  }

  // From sums of levels, and of levels × deviations.
  float average(float weight, float sum) const {
    return sum / std::max(weight + damping * top_level, 1.0f);
  }
};

// Scores Width targets at once. levels[j · Width + t] is the similarity of neighbour j to target t.
template <int Width>
struct Vote {
  using Levels = std::array<Level, Width>;

  // The k-th largest level of each target, or 0 if fewer are positive; found bit by bit.
  static Levels cutoffs(const Level* levels, Index count, Code k) {
    Levels found{};
    if (count <= k) return found;
    for (int bit = (top_level + 1) / 2; bit > 0; bit /= 2) {
      Levels below;
      for (int t = 0; t < Width; ++t) below[t] = Level(found[t] + bit - 1);
      Code totals[Width] = {};
      // Counting in 16 bits is twice as fast, and cannot overflow within a chunk.
      for (Index first = 0; first < count; first += top_level) {
        Levels counts{};
        for (Index j = first, last = std::min(count, first + top_level); j < last; ++j) {
#pragma GCC unroll 1
          for (int t = 0; t < Width; ++t) counts[t] += levels[j * Width + t] > below[t];
        }
        for (int t = 0; t < Width; ++t) totals[t] += counts[t];
      }
      for (int t = 0; t < Width; ++t) found[t] = totals[t] >= k ? Level(below[t] + 1) : found[t];
    }
    return found;
  }

  static void scores(const Neighborhood& hood, const Level* levels, const float* deviations,
                     Index count, const Levels& cutoff, float* out) {
    constexpr int group = std::min(Width, lanes<float>);
    using Floats = typename PackOf<float, 4 * group>::type;
    const auto widen = [](const Level* source) {
      Floats wide;
      for (int t = 0; t < group; ++t) wide[t] = source[t];
      return wide;
    };
    for (int first = 0; first < Width; first += group) {
      const Floats last = widen(&cutoff[first]), zero{}, one = zero + 1;
      Floats weight{}, sum{}, above{}, tied{}, tied_sum{};
      for (Index j = 0; j < count; ++j) {
        const Floats level = widen(levels + j * Width + first);
        const Floats is_above = level > last ? one : zero, is_tied = level == last ? one : zero;
        above += is_above, weight += is_above * level, sum += is_above * level * deviations[j];
        tied += is_tied, tied_sum += is_tied * deviations[j];
      }
      const Floats shared = last * (float(hood.k) - above);
      weight += shared, sum += shared * tied_sum / (tied > 0 ? tied : one);
      for (int t = 0; t < group; ++t) out[first + t] = hood.average(weight[t], sum[t]);
    }
  }
};

// A thread's workspace: one row's similarities, and its score in any column.
class NeighborRow {
 public:
  void compute(const Similarity& similarity, Index row) {
    levels_.resize(similarity.neighbors());
    for (const Code neighbor : positive_) levels_[neighbor] = 0;
    positive_.clear();
    sums_.for_each(similarity, row, 0, similarity.neighbors(), [&](Index neighbor, Level level) {
      if (level < 0) return;
      levels_[neighbor] = level;
      positive_.push_back(Code(neighbor));
    });
  }

  const std::vector<Code>& positive() const { return positive_; }
  Level level(Index neighbor) const { return levels_[neighbor]; }

  float score(const Neighborhood& hood, Index column) {
    const auto& columns = hood.similarity.columns;
    const Index count = columns.count(column), padded = round_up(count, lanes<Level>);
    const Code* neighbors = columns.indices + columns.begin(column);
    const float* deviations = hood.deviations.data + columns.begin(column);
    Level* levels = scratch(gathered_, 1, padded).data;
    float* kept_deviations = scratch(deviations_, 1, count).data;
    const Level* all = levels_.data();
    for (Index j = 0; j < count; ++j) levels[j] = all[neighbors[j]];
    std::fill(levels + count, levels + padded, 0);
    const auto cutoff = Vote<1>::cutoffs(levels, count > hood.k ? padded : 0, hood.k);
    const Level least = std::max<Level>(cutoff[0], 1);
    Index kept = 0;
    for (Index j = 0; j < count; ++j) {
      const Level level = levels[j];
      levels[kept] = level, kept_deviations[kept] = deviations[j];
      kept += level >= least;
    }
    float result;
    Vote<1>::scores(hood, levels, kept_deviations, kept, cutoff, &result);
    return result;
  }

 private:
  SimilaritySums sums_;
  Buffer<Level> levels_, gathered_;
  Buffer<float> deviations_;
  std::vector<Code> positive_;
};

// out[e] = the score of (rows[e], columns[e]). Each run of equal rows computes its similarities
// once.
inline void neighbor_scores(Neighborhood hood, Span<const Code> rows, Span<const Code> columns,
                            Span<float> out) {
  hood.check(rows);
  require(rows.size == out.size && columns.size == out.size, "neighbor_scores: sizes do not match");
  constexpr Index longest_run = 1 << 12;
  std::vector<Index> starts;
  for (Index e = 0; e < rows.size; ++e) {
    require(columns[e] >= 0 && columns[e] < hood.similarity.columns.rows,
            "neighbor_scores: a column is out of range");
    if (e == 0 || rows[e] != rows[e - 1] || e - starts.back() == longest_run) starts.push_back(e);
  }
  starts.push_back(rows.size);
  parallel_for_with<NeighborRow>(starts.size() - 1, 1, [&](Index run, Index, NeighborRow& row) {
    row.compute(hood.similarity, rows[starts[run]]);
    for (Index e = starts[run]; e < starts[run + 1]; ++e) {
      out[e] = row.score(hood, columns[e]);
      if (e % 64 == 0) poll_interrupt();
    }
  });
}

// Lists by offsets[item] + the score from similar users. `by_user` holds the deviations again.
inline void top_by_similar_users(Neighborhood hood, Span<const Code> users, Csr<float> by_user,
                                 Span<const float> offsets, TopLists lists) {
  hood.check(users);
  const Index n_items = offsets.size;
  require(by_user.rows == hood.similarity.neighbors() && by_user.cols == n_items &&
              hood.similarity.columns.rows == n_items,
          "top_by_similar_users: shapes do not match");
  struct Tally {
    float weight, sum;
    Code count;
  };
  struct Workspace {
    NeighborRow row;
    std::vector<Tally> tallies;
    std::vector<Code> touched;
  };
  const auto score_all = [&](Index list, Index, Dense<float> tile, Workspace& workspace) {
    auto& [row, tallies, touched] = workspace;
    row.compute(hood.similarity, users[list]);
    std::copy_n(offsets.data, n_items, tile.data);
    Index reach = 0;
    for (const Code neighbor : row.positive()) reach += by_user.count(neighbor);
    if (reach > by_user.entries() / 4) {
      for (Index item = 0; item < n_items; ++item) tile.data[item] += row.score(hood, item);
      return;
    }
    // With few neighbours, walk their histories; only an item that more than k rated needs a
    // choice.
    tallies.resize(n_items);
    touched.clear();
    for (const Code neighbor : row.positive()) {
      const float level = row.level(neighbor);
      for (Index e = by_user.begin(neighbor); e < by_user.end(neighbor); ++e) {
        Tally& tally = tallies[by_user.indices[e]];
        if (tally.count++ == 0) touched.push_back(by_user.indices[e]);
        tally.weight += level, tally.sum += level * by_user.values[e];
      }
    }
    for (const Code item : touched) {
      const auto [weight, sum, count] = std::exchange(tallies[item], {});
      tile.data[item] += count > hood.k ? row.score(hood, item) : hood.average(weight, sum);
    }
  };
  fill_top_lists<Workspace>(users.size, n_items, 1, n_items, lists, score_all);
}

// Lists by offsets[item] + the score from each user's own items, whose deviations are `histories`.
// An item's similarities are row slots[item] of `stored`; if that is −1, they are computed here.
inline void top_by_similar_items(Neighborhood hood, Csr<float> histories, Span<const Code> slots,
                                 Dense<const Level> stored, Span<const float> offsets,
                                 Index most_computed, TopLists lists) {
  hood.check({});
  const Index n_items = offsets.size;
  require(histories.cols == n_items && slots.size == n_items && stored.cols == n_items &&
              hood.similarity.own && hood.similarity.neighbors() == n_items,
          "top_by_similar_items: shapes do not match");
  const auto n_missing = [&](Index user) {
    Index missing = 0;
    for (Index e = histories.begin(user); e < histories.end(user); ++e) {
      require(slots[histories.indices[e]] < stored.rows, "a slot is out of range");
      missing += slots[histories.indices[e]] < 0;
    }
    return missing;
  };
  Index most_missing = 1;
  for (Index user = 0; user < histories.rows; ++user)
    most_missing = std::max(most_missing, n_missing(user));

  constexpr int width = 32;
  struct Workspace {
    SimilaritySums sums;
    Buffer<Level> computed, strip;
    std::vector<const Level*> rows;
  };
  const auto score_tile = [&](Index user, Index first, Dense<float> tile, Workspace& workspace) {
    const Index count = histories.count(user);
    const Dense<Level> computed = scratch(workspace.computed, n_missing(user), tile.cols);
    fill(computed, 0);
    workspace.rows.clear();
    for (Index e = histories.begin(user), used = 0; e < histories.end(user); ++e) {
      const Code item = histories.indices[e];
      if (slots[item] >= 0) {
        workspace.rows.push_back(stored.row(slots[item]) + first);
        continue;
      }
      Level* row = computed.row(used++);
      workspace.sums.for_each(hood.similarity, item, first, first + tile.cols,
                              [&](Index other, Level level) { row[other - first] = level; });
      workspace.rows.push_back(row);
      poll_interrupt();
    }
    Level* strip = scratch(workspace.strip, count, width).data;
    for (Index left = 0; left < tile.cols; left += width) {
      const Index filled = std::min<Index>(width, tile.cols - left);
      Level any = 0;
      for (Index j = 0; j < count; ++j) {
        const Level* source = workspace.rows[j] + left;
        if (filled == width) {
          __builtin_prefetch(source + width);
          std::memcpy(strip + j * width, source, sizeof(Level) * width);
        } else {
          std::copy_n(source, filled, strip + j * width);
        }
      }
      for (Index i = 0; i < count * width; ++i) any |= strip[i];
      float scores[width] = {};
      if (any)
        Vote<width>::scores(hood, strip, histories.values + histories.begin(user), count,
                            Vote<width>::cutoffs(strip, count, hood.k), scores);
      for (Index t = 0; t < filled; ++t)
        tile.data[left + t] = offsets[first + left + t] + scores[t];
    }
  };
  const Index tile_items = std::max<Index>(most_computed / most_missing, width);
  fill_top_lists<Workspace>(histories.rows, n_items, 1, tile_items, lists, score_tile);
}

// Lists by similarity.
inline void top_similarities(Similarity similarity, Span<const Code> rows, TopLists lists) {
  similarity.check(rows);
  const Index n = similarity.neighbors();
  fill_top_lists<SimilaritySums>(
      rows.size, n, 1, n, lists, [&](Index list, Index, Dense<float> tile, SimilaritySums& sums) {
        fill(tile, 0);
        sums.for_each(similarity, rows[list], 0, n, [&](Index other, Level level) {
          tile.data[other] = level / float(top_level);
        });
      });
}

}  // namespace lrcore
