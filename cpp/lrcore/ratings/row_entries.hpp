// A run of one row's entries in a RowSystem, laid out for a pass at a register of them at a time.
#pragma once

#include "lrcore/ratings/row_system.hpp"

namespace lrcore {

// Lane l holds the sum of a's lanes l and l ^ Bit where l lacks Bit, and of b's where it has it.
template <int Bit, int... Lane>
[[gnu::always_inline]] inline Pack<float> fold(Pack<float> a, Pack<float> b,
                                               std::integer_sequence<int, Lane...>) {
  const Pack<float> own =
      __builtin_shufflevector(a, b, (Lane & Bit ? Lane + lanes<float> : Lane)...);
  const Pack<float> other =
      __builtin_shufflevector(a, b, (Lane & Bit ? Lane : Lane + lanes<float>)...);
  return own + __builtin_shufflevector(other, other, (Lane ^ Bit)...);
}

// Lane l holds the sum of all lanes of packs[l].
template <int Count = lanes<float>>
[[gnu::always_inline]] inline Pack<float> sum_each(const Pack<float>* packs) {
  if constexpr (Count == 1) {
    return packs[0];
  } else {
    return fold<Count / 2>(sum_each<Count / 2>(packs), sum_each<Count / 2>(packs + Count / 2),
                           std::make_integer_sequence<int, lanes<float>>{});
  }
}

class RowEntries {
 public:
  // Lists `count` entries from `first` on, padded to whole registers with ones of no weight.
  void list(const RowSystem system, Index first, Index count, bool with_targets) {
    if (!with_targets && first == first_ && count == unpadded_) return;
    first_ = first, unpadded_ = count, count_ = round_up(count, step), width_ = system.vectors.cols;
    if (Index(sources_.size()) < count_ + lookahead) {
      sources_.resize(count_ + lookahead);
      weights_.resize(count_ + lookahead);
      targets_.resize(count_ + lookahead);
    }
    // Past the end come the next run's vectors, which are then fetched in good time.
    const Index listed = std::min(count_ + lookahead, system.rows.entries() - first);
    for (Index e = 0; e < listed; ++e)
      sources_[e] = system.vectors.row(system.rows.indices[first + e]);
    std::fill(sources_.data() + listed, sources_.data() + count_ + lookahead, system.vectors.data);
    float* __restrict const weights = weights_.data();
    float* __restrict const targets = targets_.data();
    for (Index e = 0; e < count; ++e) weights[e] = system.weight(first + e);
    if (with_targets)
      for (Index e = 0; e < count; ++e) targets[e] = system.target(first + e);
    for (Index e = count; e < count_; ++e) weights[e] = targets[e] = 0;
  }

  Pack<float> weights(Index e) const { return load(&weights_[e]); }
  Pack<float> targets(Index e) const { return load(&targets_[e]); }

  // out += Σ slope · v, with slopes = slopes_of(e, v · vector) for a register of entries at a time.
  // Both vectors end in a register for the bias, whose v is 1; that of `out` is summed by lane.
  template <class Slopes>
  [[gnu::always_inline]] void pass(const float* vector, float* out, Slopes&& slopes_of) const {
    const Index width = width_, count = count_;
    Pack<float> bias_sum = out ? load(out + width) : Pack<float>{};
    for (Index e = 0; e < count; e += step) {
      const float* rows[step];
      unroll<step>([&](int r) { rows[r] = sources_[e + r]; });
      // Requests are spread among the arithmetic: a burst of them would stall it.
      const auto fetch = [&](Index j, int half) {
        const auto ahead = &sources_[e + lookahead + half * step / 2 + (j & step) / 4];
        unroll<step / 4>([&](int r) { __builtin_prefetch(ahead[r] + j); });
      };
      Pack<float> sums[step] = {};
      for (Index j = 0; j < width; j += step) {
        const Pack<float> part = load(vector + j);
        unroll<step>([&](int r) { sums[r] += part * load(rows[r] + j); });
        fetch(j, 0);
        if (!out) fetch(j, 1);
      }
      const Pack<float> slopes = slopes_of(e, sum_each(sums) + vector[width]);
      if (!out) continue;
      bias_sum += slopes;
      unroll<step>([&](int r) { sums[r] = broadcast(slopes[r]); });
      for (Index j = 0; j < width; j += step) {
        Pack<float> halves[2] = {load(out + j), sums[1] * load(rows[1] + j)};
        unroll<step>([&](int r) {
          if (r != 1) halves[r % 2] += sums[r] * load(rows[r] + j);
        });
        store(out + j, halves[0] + halves[1]);
        fetch(j, 1);
      }
    }
    if (out) store(out + width, bias_sum);
  }

 private:
  static constexpr int step = lanes<float>;
  static constexpr Index lookahead = 16;

  Index first_ = -1, unpadded_ = 0, count_ = 0, width_ = 0;
  std::vector<const float*> sources_;
  Buffer<float> weights_, targets_;
};

}  // namespace lrcore
