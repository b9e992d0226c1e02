// Top-n lists by the score queries[row] · vector(item), plus any further terms.
//
// Blocks of items are visited from the longest vectors down. A row skips a block whose vectors are
// too short to reach its list. Otherwise rounded products bound the scores, and only those that
// could enter the list are computed. The list is exactly that of a full scan.
#pragma once

#include "lrcore/ratings/rounded_items.hpp"
#include "lrcore/ratings/top_lists.hpp"

namespace lrcore {

// A bit for each item of a block whose bound is not below the bar.
inline std::uint64_t not_below(const float* bounds, float bar) {
  std::uint64_t below = 0;
  unroll<block_items / lanes<float>>([&](int p) {
    const Pack<float> pack = load(bounds + p * lanes<float>);
#if defined(__AVX512F__)
    const std::uint64_t bits = _mm512_cmp_ps_mask(pack, broadcast(bar), _CMP_LT_OQ);
#elif defined(__AVX2__)
    const std::uint64_t bits = _mm256_movemask_ps(__m256(pack < bar));
#else
    const std::uint64_t bits = sum_lanes((pack < bar) & Pack<std::int32_t>{1, 2, 4, 8});
#endif
    below |= bits << p * lanes<float>;
  });
  return ~below;
}

// What a search asks of the further terms, where there are none. Those of an item, which stands at
// some place of the items' order, are at most the sum of its block's `shared` and `peak`.
struct NoTerms {
  static constexpr bool any = false;
  float at(Index /*row*/, Index /*place*/) const { return 0; }
  float shared(Index /*block*/) const { return 0; }  // no later block's is higher
  float peak(Index /*row*/, Index /*block*/) const { return 0; }
  Span<const Code> touched(Index /*row*/) const { return {}; }  // the blocks that may have a peak
  void prefetch(Index /*row*/, Index /*block*/) const {}
};

// The lists of one tile of rows.
class RoundedSearch {
 public:
  // Entries that `queries` lacks are 1.
  void start(Dense<const float> queries, const RoundedItems& items, const TopLists& lists) {
    const Index rank = items.vectors.cols;
    items_ = &items, waiting_ = {}, runs_ = ceil_div(rank, block_run);
    queries_ = scratch(query_buffer_, queries.rows + 1, runs_ * block_run);
    rows_.resize(queries.rows), open_.resize(queries.rows), levels_.resize(queries.rows * runs_);
    const Dense<float> rounded = queries_.row_range(queries.rows, queries.rows + 1);
    for (Index i = 0; i < queries.rows; ++i) {
      float* const query = queries_.row(i);
      std::fill(std::copy_n(queries.row(i), queries.cols, query), query + rank, 1.0f);
      std::fill(std::copy_n(query, rank, rounded.data), rounded.data + rounded.cols, 0.0f);
      rows_[i].rounding = round_alike(rounded, QueryRun::most);
      int total = 0;
      for (Index r = 0; r < runs_; ++r) {
        const auto a = std::int8_t(rounded.data[2 * r]), b = std::int8_t(rounded.data[2 * r + 1]);
        levels_[i * runs_ + r] = {{a, b, a, b}};
        total += a + b;
      }
      rows_[i].shift = std::uint16_t(128 * total);
      lists.start(rows_[i].best);
    }
  }

  // The vectors lie far apart. So an item waits for the next one, while its vector is fetched.
  void offer(Index row, Code item, float term) {
    constexpr Index line = 64 / sizeof(float);
    const float* vector = items_->vectors.row(item);
    for (Index k = 0; k < items_->vectors.cols; k += line) __builtin_prefetch(vector + k);
    settle();
    waiting_ = {row, item, term};
  }

  void write(Index first, const TopLists& lists) {
    settle();
    for (Index row = 0; row < Index(rows_.size()); ++row) lists.write(first + row, best(row));
  }

  // Offers each row the items that could enter its list, if admit(row, item).
  template <class Terms, class Admit>
  void scan(const Terms& terms, Admit&& admit) {
    const auto could_enter = [&](Index row, Index block, float peak) {
      return !(peak + terms.shared(block) + reach(row, block) < best(row).threshold());
    };
    // The rows go through the blocks together while any could list an item without a peak.
    Index block = 0;
    for (; block < items_->bytes.rows; ++block) {
      settle();
      Index count = 0;
      bool goes_on = false;
      for (Index row = 0; row < Index(rows_.size()); ++row) {
        open_[count] = row;
        count += could_enter(row, block, terms.peak(row, block));
        goes_on |= could_enter(row, block, 0);
      }
      if (!goes_on) break;
      offer_block(block, count, terms, admit);
      if (block % blocks_per_poll == blocks_per_poll - 1) poll_interrupt();
    }
    for (Index row = 0; row < Index(rows_.size()); ++row)
      for (const Code later : terms.touched(row))
        if (later >= block && could_enter(row, later, terms.peak(row, later)))
          open_[0] = row, offer_block(later, 1, terms, admit);
  }

 private:
  // Reading this many vectors takes less time than reading their block for one row.
  static constexpr int few_items = 6, blocks_per_poll = 256;
  struct Row {
    Rounding rounding;
    std::uint16_t shift;  // what the 128 in each of the items' entries adds to a product
    TopK<float> best;
  };

  struct Offer {
    Index row = -1;
    Code item = 0;
    float term = 0;
  };

  TopK<float>& best(Index row) { return rows_[row].best; }

  // No product of the row's query with a vector of this block, or of a later one, is larger.
  float reach(Index row, Index block) const {
    return rows_[row].rounding.length * items_->rounding(block).length;
  }

  // Offers a block to the first `count` open rows.
  template <class Terms, class Admit>
  void offer_block(Index block, Index count, const Terms& terms, Admit&& admit) {
    const Rounding theirs = items_->rounding(block);
    const Index first = block * block_items;
    // Offers the items that could enter if their product were dense(j), unless they are too many.
    const auto offer_within = [&](Index row, auto&& dense, int most) {
      alignas(64) float bounds[block_items];
      for (int j = 0; j < block_items; ++j) bounds[j] = dense(j);
      if constexpr (Terms::any)
        for (int j = 0; j < block_items; ++j) bounds[j] += terms.at(row, first + j);
      std::uint64_t open = not_below(bounds, best(row).threshold());
      if (most < block_items && std::popcount(open) > most) return false;
      for (; open; open &= open - 1) {
        const Index j = std::countr_zero(open);
        if (first + j >= items_->order.size || bounds[j] < best(row).threshold()) continue;
        const Code item = items_->order[first + j];
        if (admit(row, item)) offer(row, item, terms.at(row, first + j));
      }
      return true;
    };
    const float longest = reach(open_[0], block);
    if (Terms::any && count == 1 && offer_within(open_[0], [&](int) { return longest; }, few_items))
      return;
    for (Index done = 0; done < count; done += block_queries) {
      const Index group = std::min<Index>(block_queries, count - done);
      const QueryRun* levels[block_queries];
      alignas(64) BlockSums sums[block_queries];
      for (Index q = 0; q < group; ++q) {
        levels[q] = levels_.data() + open_[done + q] * runs_;
        terms.prefetch(open_[done + q], block);
      }
      const std::uint8_t* next = items_->bytes.row(std::min(block + 1, items_->bytes.rows - 1));
      next += done / block_queries % block_run * runs_ * block_items;
      with_constant<block_queries>(group, [&](auto queries) {
        block_products<queries>(items_->bytes.row(block), levels, runs_, sums, next);
      });
      for (Index q = 0; q < group; ++q) {
        const Row& own = rows_[open_[done + q]];
        const float step = own.rounding.step * theirs.step, slack = own.rounding.slack(theirs);
        const auto dense = [&](int j) {
          return std::int16_t(sums[q][j] - own.shift) * step + slack;
        };
        offer_within(open_[done + q], dense, block_items);
      }
    }
  }

  void settle() {
    const auto [row, item, term] = std::exchange(waiting_, {});
    if (row < 0) return;
    const float product = dot(queries_.row(row), items_->vectors.row(item), items_->vectors.cols);
    best(row).offer(term + items_->scale(item) * product, item);
  }

  const RoundedItems* items_ = nullptr;
  Offer waiting_;
  Index runs_ = 0;
  Dense<float> queries_;
  Buffer<float> query_buffer_;
  std::vector<QueryRun> levels_;
  std::vector<Row> rows_;
  std::vector<Index> open_;
};

// Calls fill(begin, end, workspace) for tiles of at most so many lists. For a single list the
// thread keeps its workspace, since a new one would take as long as the list.
template <class Workspace, class Fill>
void for_tiles_of_lists(Index lists, Index most, Fill&& fill) {
  if (lists == 1) {
    thread_local Workspace kept;
    return fill(0, 1, kept);
  }
  const Index tile = round_up(ceil_div(lists, 8), block_queries);
  parallel_for_with<Workspace>(lists, std::min(tile, most), fill);
}

// The sorted items of `seen` are left out of every list, and `offset` is added to every score.
inline void top_of_rounded(Dense<const float> queries, float offset, Span<const Code> seen,
                           RoundedItems items, TopLists lists) {
  items.check();
  lists.check(queries.rows, items.order.size);
  require(queries.cols <= items.vectors.cols, "top_of_rounded: the queries are too long");
  for_tiles_of_lists<RoundedSearch>(queries.rows, 64, [&](Index begin, Index end, auto& search) {
    search.start(queries.row_range(begin, end), items, lists);
    const auto admit = [&](Index row, Code item) {
      return lists.permits(begin + row, item) && !has_sorted(seen.begin(), seen.end(), item);
    };
    if (!lists.allowed) search.scan(NoTerms{}, admit);
    for (Index i = begin; i < end; ++i)
      for (const Code item : items_in_row(lists.allowed, i))
        if (admit(i - begin, item)) search.offer(i - begin, item, 0);
    search.write(begin, lists);
    for (Index i = begin; i < end; ++i)
      for (Index rank = 0; rank < lists.scores.cols; ++rank) lists.scores(i, rank) += offset;
  });
}

}  // namespace lrcore
