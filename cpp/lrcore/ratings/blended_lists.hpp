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

  // `priors` has a row per block, and `later_priors` the highest from each block on.
  void start(Index rows, Dense<const float> priors, Span<const float> later_priors) {
    priors_ = priors.data, later_priors_ = later_priors.data;
    if (priors.rows != blocks_) sums_.clear(), peaks_.clear(), touched_.clear();
    blocks_ = priors.rows;
    sums_.resize(rows * blocks_ * block_items), peaks_.resize(rows * blocks_);
    touched_.resize(rows), flags_.resize(round_up(blocks_, register_bytes));
  }

  // Row `list` of inputs · weights becomes this row.
  void compute(Index row, const Csr<float>& inputs, Index list, const Csr<float>& weights,
               Span<const Code> blocked, const Code* places) {
    float *const sums = sums_of(row), *const peaks = peaks_.data() + row * blocks_;
    std::uint8_t* const flags = flags_.data();
    std::vector<Code>& touched = touched_[row];
    // Clearing only now also brings the row into the cache.
    for (const Code block : touched)
      peaks[block] = 0, std::fill_n(sums + block * block_items, block_items, 0.0f);
    touched.clear();
    const auto add = [&](Code item, float term) {
      const std::uint32_t place = places[item];
      sums[place] += term;
      flags[place / block_items] = 1;
    };
    for_each_term(inputs, list, weights, add);
    for (const Code item : blocked) add(item, never);
    for (Index first = 0; first < blocks_; first += sizeof(std::uint64_t)) {
      std::uint64_t set;
      std::memcpy(&set, flags + first, sizeof set);
      for (; set; set &= set - 1) touched.push_back(Code(first + std::countr_zero(set) / 8));
    }
    std::fill(flags_.begin(), flags_.end(), 0);
    for (const Code block : touched) {
      Pack<float> high{};
      unroll<block_items / lanes<float>>([&](int p) {
        const Pack<float> part = load(sums + block * block_items + p * lanes<float>);
        high = part > high ? part : high;
      });
      peaks[block] = highest_lane(high);
    }
  }

  // A block's highest sparse term, or 0.
  float peak(Index row, Index block) const { return peaks_[row * blocks_ + block]; }

  // The place of a positive peak, and all its terms. It is kept out from then on.
  std::pair<Code, float> take_peak(Index row, Index block) {
    float* const sums = sums_of(row) + block * block_items;
    const Index j = std::countr_zero(not_below(sums, peak(row, block)));
    const float term = at(row, block * block_items + j);
    sums[j] = never;
    return {Code(block * block_items + j), term};
  }

  Span<const Code> touched(Index row) const {
    return {touched_[row].data(), Index(touched_[row].size())};
  }
  float shared(Index block) const { return later_priors_[block]; }
  float at(Index row, Index place) const {
    return sums_[row * blocks_ * block_items + place] + priors_[place];
  }
  void prefetch(Index row, Index block) const {
    constexpr Index line = 64 / sizeof(float);
    for (Index j = 0; j < block_items; j += line)
      __builtin_prefetch(&sums_[(row * blocks_ + block) * block_items + j]);
  }

 private:
  static constexpr float never = -std::numeric_limits<float>::infinity();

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

  const float *priors_ = nullptr, *later_priors_ = nullptr;
  Index blocks_ = 0;
  Buffer<float> sums_, peaks_;
  std::vector<std::vector<Code>> touched_;  // per row, the blocks with a sparse term
  std::vector<std::uint8_t> flags_;
};

// `places` is the inverse of the items' order, in which `priors` are; see SparseTerms.
inline void top_blended(Csr<float> inputs, Csr<float> weights, Dense<const float> queries,
                        RoundedItems items, Span<const Code> places, Dense<const float> priors,
                        Span<const float> later_priors, TopLists lists) {
  items.check();
  const Index size = items.order.size, blocks = items.bytes.rows;
  lists.check(inputs.rows, size);
  require(inputs.cols == weights.rows && weights.cols == size && queries.rows == inputs.rows &&
              queries.cols == items.vectors.cols && places.size == size && priors.rows == blocks &&
              priors.cols == block_items && priors.stride == block_items &&
              later_priors.size == blocks,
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
    terms.start(end - begin, priors, later_priors);
    const auto admit = [&](Index, Code item) { return lists.is_available(item); };
    for (Index list = begin, row = 0; list < end; ++list, ++row) {
      terms.compute(row, inputs, list, weights, items_in_row(lists.blocked, list), places.data);
      for (const Code item : items_in_row(lists.allowed, list))
        if (admit(row, item)) search.offer(row, item, terms.at(row, places[item]));
      poll_interrupt();
      if (lists.allowed) continue;
      seeds.reset(lists.items.cols);
      for (const Code block : terms.touched(row))
        if (terms.peak(row, block) > 0) seeds.offer(terms.peak(row, block), block);
      for (const auto& seed : seeds.sorted()) {
        const auto [place, term] = terms.take_peak(row, seed.index);
        if (admit(row, items.order[place])) search.offer(row, items.order[place], term);
      }
    }
    if (!lists.allowed) search.scan(terms, admit);
    search.write(begin, lists);
  });
}

}  // namespace lrcore
