// A pass over a run of one row's entries in a RowSystem, a register of entries at a time.
#pragma once

#include "lrcore/ratings/row_system.hpp"

namespace lrcore {

inline constexpr int floats_per_line = 64 / sizeof(float);

// Sums neighbouring runs of `Run` lanes, and interleaves those of a with those of b.
template <int Run, int... Lane>
[[gnu::always_inline]] inline Pack<float> fold(Pack<float> a, Pack<float> b,
                                               std::integer_sequence<int, Lane...>) {
  constexpr int n = lanes<float>;
  return __builtin_shufflevector(a, b, (Lane & Run ? Lane - Run + n : Lane)...) +
         __builtin_shufflevector(a, b, (Lane & Run ? Lane + n : Lane + Run)...);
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

// The first `count` floats, or a register of them, and then zeros.
[[gnu::always_inline]] inline Pack<float> load_leading(const float* source, Index count) {
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps(__mmask16((1u << std::min<Index>(count, 16)) - 1), source);
#else
  if (count >= lanes<float>) return load(source);
  Pack<float> pack{};
  for (int l = 0; l < count; ++l) pack[l] = source[l];
  return pack;
#endif
}

// A register of entries. Lanes past the end of the run have no weight, and are not `present`.
struct EntryLanes {
  Index first, count;
  Pack<float> scores, weights, present;

  Pack<float> of(const float* per_entry) const { return load_leading(per_entry + first, count); }
};

// out += Σ slope · v over the entries [first, end), with slopes = slopes_of(EntryLanes) and
// scores = v · vector + offset. `out` and `offsets` may be null. Both vectors end in a register for
// the bias, whose v is 1; that of `out` is summed by lane.
template <class Slopes>
[[gnu::always_inline]] inline void pass_entries(const RowSystem& system, Index first, Index end,
                                                const float* vector, const float* offsets,
                                                float* out, Slopes&& slopes_of) {
  // Four registers of each vector at a time leave room for the sums, and hide their latency.
  constexpr int step = lanes<float>, wide = 4, lead = 16;
  const float* const vectors = system.vectors.data;
  const Index width = system.vectors.cols, stride = system.vectors.stride;
  const Index n_entries = system.rows.entries();
  const auto in_parts = [&](auto&& body) __attribute__((always_inline)) {
    Index j = 0;
    for (; j + wide * step <= width; j += wide * step) body(j, std::integral_constant<int, wide>{});
    for (; j < width; j += step) body(j, std::integral_constant<int, 1>{});
  };
  Pack<float> lane{}, bias_sum = out ? load(out + width) : Pack<float>{};
  unroll<step>([&](int l) { lane[l] = float(l); });
  for (Index e = first; e < end; e += step) {
    // Spare lanes take the next entries' columns, or column 0 at the end of the matrix.
    const Code* columns = system.rows.indices + e;
    Code last_columns[step];
    if (e + step > n_entries) [[unlikely]] {
      for (int r = 0; r < step; ++r) last_columns[r] = e + r < n_entries ? columns[r] : 0;
      columns = last_columns;
    }
    const Code* const ahead = e + lead + step <= n_entries ? columns + lead : columns;
    if (e + 4 * lead < n_entries) __builtin_prefetch(system.rows.values + e + 4 * lead);
    Pack<float> sums[step] = {};
    if (offsets) unroll<step>([&](int r) { sums[r] = Pack<float>{offsets[columns[r]]}; });
    in_parts([&](Index j, auto packs) __attribute__((always_inline)) {
      Pack<float> parts[packs];
      unroll<packs>([&](int p) { parts[p] = load(vector + j + p * step); });
      unroll<step>([&](int r) {
        const float *source = vectors + columns[r] * stride + j,
                    *later = vectors + ahead[r] * stride + j;
        unroll<packs>([&](int p) {
          sums[r] += parts[p] * load(source + p * step);
          if (p * step % floats_per_line == 0) __builtin_prefetch(later + p * step);
        });
      });
    });
    EntryLanes entries{e, end - e, sum_each(sums) + vector[width], Pack<float>{}, Pack<float>{}};
    entries.present = lane < float(end - e) ? broadcast(1.0f) : Pack<float>{};
    entries.weights = system.confidence ? *system.confidence * entries.of(system.rows.values)
                      : system.weights  ? entries.of(system.weights->data)
                                        : entries.present;
    const Pack<float> slopes = slopes_of(entries);
    if (!out) continue;
    bias_sum += slopes;
    float scales[step];
    store(scales, slopes);
    in_parts([&](Index j, auto packs) __attribute__((always_inline)) {
      Pack<float> halves[2][packs] = {};
      unroll<step>([&](int r) {
        const float* source = vectors + columns[r] * stride + j;
        unroll<packs>([&](int p) { halves[r % 2][p] += scales[r] * load(source + p * step); });
      });
      unroll<packs>([&](int p) {
        float* const target = out + j + p * step;
        store(target, load(target) + (halves[0][p] + halves[1][p]));
      });
    });
  }
  if (out) store(out + width, bias_sum);
}

}  // namespace lrcore
