// Top-n lists by (inputs · weights)[row, item] + priors[item] + queries[row] · vector(item).
//
// The sparse term names a row's likely items, which set a high bar at once. The search of
// top_rounded.hpp then has few products to compute.
#pragma once

#include "lrcore/linalg/product_row.hpp"
#include "lrcore/ratings/top_rounded.hpp"

namespace lrcore {

// The sparse terms and priors of a tile of rows, by the items' places. −∞ keeps an item out: it is
// blocked, or has been offered already. Only the blocks that a row touches cost anything.
class SparseTerms {
 public:
  static constexpr bool any = true;

  // `priors` has a row per block, and `block_priors` the highest of each.
  void start(Index rows, Dense<const float> priors, Span<const float> block_priors) {
    priors_ = priors.data, block_priors_ = block_priors.data;
    if (priors.rows != blocks_) sums_.clear(), touched_.clear();
    blocks_ = priors.rows;
    sums_.resize(rows * blocks_ * block_items);
    touched_.resize(rows * blocks_), peaks_.resize(rows * blocks_);
  }

  // Row `list` of inputs · weights becomes this row.
  void compute(Index row, const Csr<float>& inputs, Index list, const Csr<float>& weights,
               const Code* places) {
    float* const sums = sums_of(row);
    Touched* const touched = touched_.data() + row * blocks_;
    // Clearing only now also brings the row into the cache.
    for (Index block = 0; block < blocks_; ++block)
      if (std::exchange(touched[block], {}).is)
        std::fill_n(sums + block * block_items, block_items, 0.0f);
    for_each_term(inputs, list, weights, [&](Code item, float term) {
      const std::uint32_t place = places[item];
      sums[place] += term;
      touched[place / block_items].is = true;
    });
  }

  void keep_out(Index row, Code place) {
    sums_of(row)[place] = -std::numeric_limits<float>::infinity();
    touched_[row * blocks_ + place / block_items].is = true;
  }

  // Completes a row. Gives each block's highest sparse term, or 0.
  const float* find_peaks(Index row) {
    float* const peaks = peaks_.data() + row * blocks_;
    for (Index block = 0; block < blocks_; ++block) {
      peaks[block] = 0;
      if (!touched_[row * blocks_ + block].is) continue;
      Pack<float> high{};
      unroll<block_items / lanes<float>>([&](int p) {
        const Pack<float> part = load(sums_of(row) + block * block_items + p * lanes<float>);
        high = part > high ? part : high;
      });
      peaks[block] = highest_lane(high);
    }
    return peaks;
  }

  Code place_of_peak(Index row, Index block) {
    const float* sums = sums_of(row) + block * block_items;
    return Code(block * block_items + std::countr_zero(not_below(sums, peak(row, block))));
  }

  float at(Index row, Index place) const {
    return sums_[row * blocks_ * block_items + place] + priors_[place];
  }
  float highest(Index row, Index block) const { return peak(row, block) + block_priors_[block]; }
  void prefetch(Index row, Index block) const {
    constexpr Index line = 64 / sizeof(float);
    for (Index j = 0; j < block_items; j += line)
      __builtin_prefetch(&sums_[(row * blocks_ + block) * block_items + j]);
  }

 private:
  struct Touched {
    bool is = false;
  };

  template <class P>
  static float highest_lane(P pack) {
    if constexpr (sizeof(P) == 2 * sizeof(float)) {
      return std::max(pack[0], pack[1]);
    } else {
      typename PackOf<float, sizeof(P) / 2>::type halves[2];
      std::memcpy(halves, &pack, sizeof pack);
      return highest_lane(halves[0] > halves[1] ? halves[0] : halves[1]);
    }
  }

  float* sums_of(Index row) { return sums_.data() + row * blocks_ * block_items; }
  float peak(Index row, Index block) const { return peaks_[row * blocks_ + block]; }

  const float *priors_ = nullptr, *block_priors_ = nullptr;
  Index blocks_ = 0;
  Buffer<float> sums_, peaks_;
  std::vector<Touched> touched_;
};

// `places` is the inverse of the items' order, in which `priors` are; see SparseTerms.
inline void top_blended(Csr<float> inputs, Csr<float> weights, Dense<const float> queries,
                        RoundedItems items, Span<const Code> places, Dense<const float> priors,
                        Span<const float> block_priors, TopLists lists) {
  items.check();
  const Index size = items.order.size, blocks = items.bytes.rows;
  lists.check(inputs.rows, size);
  require(inputs.cols == weights.rows && weights.cols == size && queries.rows == inputs.rows &&
              queries.cols == items.vectors.cols && places.size == size && priors.rows == blocks &&
              priors.cols == block_items && priors.stride == block_items &&
              block_priors.size == blocks,
          "top_blended: shapes do not match");
  struct Workspace {
    RoundedSearch search;
    SparseTerms terms;
    TopK<float> seeds;
  };
  constexpr Index most_terms = 1 << 22;
  const Index tile = std::clamp<Index>(most_terms / std::max<Index>(size, 1), 4, 64);
  for_tiles_of_lists<Workspace>(inputs.rows, tile, [&](Index begin, Index end, Workspace& work) {
    auto& [search, terms, seeds] = work;
    search.start(queries.row_range(begin, end), items, lists);
    terms.start(end - begin, priors, block_priors);
    const auto admit = [&](Index, Code item) { return lists.is_available(item); };
    for (Index list = begin, row = 0; list < end; ++list, ++row) {
      terms.compute(row, inputs, list, weights, places.data);
      for (const Code item : items_in_row(lists.blocked, list)) terms.keep_out(row, places[item]);
      for (const Code item : items_in_row(lists.allowed, list))
        if (admit(row, item)) search.offer(row, item, terms.at(row, places[item]));
      poll_interrupt();
      if (lists.allowed) continue;
      const float* peaks = terms.find_peaks(row);
      seeds.reset(lists.items.cols);
      seeds.scan(peaks, blocks, 0, [&](Index block) { return peaks[block] > 0; });
      for (const auto& seed : seeds.sorted()) {
        const Code place = terms.place_of_peak(row, seed.index), item = items.order[place];
        if (admit(row, item)) search.offer(row, item, terms.at(row, place));
        terms.keep_out(row, place);
      }
    }
    if (!lists.allowed) search.scan(terms, admit);
    search.write(begin, lists);
  });
}

}  // namespace lrcore
