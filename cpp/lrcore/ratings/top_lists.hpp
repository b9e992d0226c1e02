// Top-n lists with scoring, masking and selection fused: only one tile of scores exists per thread.
#pragma once

#include <optional>

#include "lrcore/core/parallel.hpp"
#include "lrcore/linalg/top_k.hpp"

namespace lrcore {

// A binary search without branches, whose outcome no predictor could learn.
inline bool has_sorted(const Code* first, const Code* last, Code item) {
  if (first == last) return false;
  for (Index count = last - first; count > 1; count -= count / 2)
    first += first[count / 2] <= item ? count / 2 : 0;
  return *first == item;
}

inline Span<const Code> items_in_row(const std::optional<Pattern>& pairs, Index row) {
  if (!pairs) return {};
  return {pairs->indices + pairs->begin(row), pairs->count(row)};
}

// The filters, and the result: rows × n, best first, with item −1 after a short list's end.
struct TopLists {
  std::optional<Pattern> blocked;             // pairs that may not be listed
  std::optional<Pattern> allowed;             // if given, the only pairs that may
  std::optional<Span<const bool>> available;  // if given, the only items that may
  std::optional<Span<const Code>> groups;     // if given, each item's group, or −1
  Index cap = 0;                              // the most items of one group in a list
  Dense<Code> items;
  Dense<float> scores;

  Caps caps() const { return {groups ? groups->data : nullptr, cap}; }
  void start(TopK<float>& best) const { best.reset(items.cols, caps()); }

  void check(Index rows, Index n_items) const {
    const auto fits = [&](const auto& pairs) {
      return !pairs || (pairs->rows == rows && pairs->cols == n_items);
    };
    require(items.rows == rows && scores.rows == rows && scores.cols == items.cols &&
                fits(blocked) && fits(allowed) && (!available || available->size == n_items) &&
                (!groups || (groups->size == n_items && cap > 0)),
            "top lists: shapes do not match");
  }

  bool is_available(Index item) const { return !available || (*available)[item]; }

  bool permits(Index row, Code item) const {
    const auto holds = [&](const Pattern& pairs) {
      return has_sorted(pairs.indices + pairs.begin(row), pairs.indices + pairs.end(row), item);
    };
    return is_available(item) && !(blocked && holds(*blocked)) && (!allowed || holds(*allowed));
  }

  // Offers one row's scores for items [first, first + count), overwriting the blocked ones.
  void offer(Index row, float* row_scores, Index first, Index count, TopK<float>& best) const {
    const auto for_each_item = [&](const Pattern& pairs, auto&& visit) {
      const Code* end = pairs.indices + pairs.end(row);
      for (auto item = std::lower_bound(pairs.indices + pairs.begin(row), end, first);
           item != end && *item < first + count; ++item)
        visit(*item);
    };
    const auto admit = [&](Index item) { return is_available(item); };
    if (blocked)
      for_each_item(*blocked, [&](Code item) {
        row_scores[item - first] = -std::numeric_limits<float>::infinity();
      });
    if (!allowed) return best.scan(row_scores, count, first, admit);
    for_each_item(*allowed, [&](Code item) {
      if (admit(item)) best.offer(row_scores[item - first], item);
    });
  }

  void write(Index row, TopK<float>& best) const {
    const auto& entries = best.sorted();
    for (Index rank = 0; rank < items.cols; ++rank) {
      const bool listed = rank < Index(entries.size());
      items(row, rank) = listed ? entries[rank].index : -1;
      scores(row, rank) = listed ? entries[rank].score : 0;
    }
  }
};

// Fills `lists` from score_tile(first_row, first_item, tile, workspace), which writes every score
// of a tile of at most tile_rows × tile_items. A score of −∞ or NaN is never listed.
template <class Workspace, class ScoreTile>
void fill_top_lists(Index rows, Index n_items, Index tile_rows, Index tile_items,
                    const TopLists& lists, ScoreTile&& score_tile) {
  lists.check(rows, n_items);
  struct State {
    Workspace workspace;
    Buffer<float> scores;
    std::vector<TopK<float>> best;
  };
  parallel_for_with<State>(rows, tile_rows, [&](Index begin, Index end, State& state) {
    state.best.resize(end - begin);
    for (auto& best : state.best) lists.start(best);
    for (Index first = 0; first < n_items; first += tile_items) {
      const Index count = std::min(tile_items, n_items - first);
      const Dense<float> tile = scratch(state.scores, end - begin, count);
      score_tile(begin, first, tile, state.workspace);
      for (Index i = 0; i < tile.rows; ++i)
        lists.offer(begin + i, tile.row(i), first, count, state.best[i]);
    }
    for (Index i = begin; i < end; ++i) lists.write(i, state.best[i - begin]);
  });
}

}  // namespace lrcore
