// Products of all pairs of rows in 16-bit integers, of which a register multiplies twice as many as
// of floats. Each row is scaled to a length just under 2¹⁵, so no sum overflows, and rounding moves
// a product by a known small share of the two lengths.
#pragma once

#include <cmath>
#include <cstdint>

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

class RoundedRows {
  using Pairs = Pack<std::int32_t>;  // each lane holds two neighbouring 16-bit values
  static constexpr int width = lanes<std::int32_t>, tall = 6, packs = register_bytes == 64 ? 4 : 2;
  static constexpr float full_length = 32000;

 public:
  // Rows are stored in panels of this many, column pair by column pair.
  static constexpr Index panel = packs * width;

  // Whether rounding pays. In tight clusters far from the origin it blurs all distances, which a
  // sample of the pairs shows.
  static bool suits(Dense<const float> rows, Span<const float> halves) {
    constexpr Index sample = 32, most_blurred = 8;
    if (register_bytes < 32 || rows.cols > 1 << 14) return false;
    // Distances from one row differ by about this share of themselves.
    const float spread = 1 / std::sqrt(float(rows.cols));
    Index blurred = 0;
    for (Index a = 0; a < sample; ++a)
      for (Index b = 0; b < a; ++b) {
        const Index i = a * rows.rows / sample, j = b * rows.rows / sample;
        const float half_distance =
            halves[i] + halves[j] - dot(rows.row(i), rows.row(j), rows.cols);
        blurred += half_distance * spread < slack(rows.cols) * (halves[i] + halves[j]);
      }
    return blurred <= most_blurred;
  }

  // The most by which a product is off, as a share of the mean of the two squared lengths.
  static float slack(Index features) { return 1.01f * std::sqrt(float(features)) / full_length; }

  RoundedRows() = default;

  // `halves` holds half of each row's squared length.
  RoundedRows(Dense<const float> rows, Span<const float> halves)
      : pairs_(ceil_div(rows.cols, 2)),
        values_(round_up(rows.rows, panel) * pairs_),
        units_(round_up(rows.rows, panel)) {
    const Index tile = round_up(rows_for_work(rows.cols), panel), stride = 2 * pairs_;
    parallel_for_with<Buffer<std::int16_t>>(
        rows.rows, tile, [&](Index begin, Index end, Buffer<std::int16_t>& lines) {
          lines.resize(width * stride);
          // A register's worth of rows at a time, so that whole cache lines are written.
          for (Index first = begin; first < end; first += width) {
            for (Index i = first; i < std::min(end, first + width); ++i) {
              units_[i] = std::sqrt(2 * halves[i]) / full_length;
              // A row whose squares underflow is rounded to zeros.
              const float scale = halves[i] > 0x1p-120f ? 1 / units_[i] : 0, *row = rows.row(i);
              std::int16_t* line = &lines[(i - first) * stride];
              for (Index j = 0; j < rows.cols; ++j)
                line[j] = std::int16_t(std::int32_t(std::nearbyint(row[j] * scale)));
            }
            std::int32_t* target = values_.data() + start_of(first);
            for (Index p = 0; p < pairs_; ++p, target += panel)
              unroll<width>([&](int g) { std::memcpy(target + g, &lines[g * stride + 2 * p], 4); });
          }
        });
  }

  // out(i, j) ≈ row top + i · row left + j of `others`. `left` is a multiple of `panel`, and each
  // row of `out` has room up to the next one.
  void multiply(Index top, const RoundedRows& others, Index left, Dense<float> out) const {
#if defined(__AVX512F__)
    if (__builtin_cpu_supports("avx512vnni")) return multiply_with<true>(top, others, left, out);
#endif
    multiply_with<false>(top, others, left, out);
  }

 private:
  Index start_of(Index row) const { return row / panel * panel * pairs_ + row % panel; }

  template <bool Fused>
  void multiply_with(Index top, const RoundedRows& others, Index left, Dense<float> out) const {
    for (Index j = 0; j < out.cols; j += panel) {
      const std::int32_t* right = others.values_.data() + others.start_of(left + j);
      for (Index i = 0; i < out.rows; i += tall) {
        const std::int32_t* own[tall];
        unroll<tall>([&](int g) {
          own[g] = values_.data() + start_of(top + std::min(i + g, out.rows - 1));
        });
        Pairs sums[tall][packs] = {};
        for (Index at = 0; at < pairs_ * panel; at += panel)
          unroll<tall>([&](int g) {
            const Pairs pair = broadcast(own[g][at]);
            unroll<packs>([&](int p) {
              sums[g][p] = plus_products<Fused>(sums[g][p], pair, load(right + at + p * width));
            });
          });
        unroll<tall>([&](int g) {
          if (i + g >= out.rows) return;
          unroll<packs>([&](int p) {
            const Pack<float> units = load(&others.units_[left + j + p * width]);
            store(out.row(i + g) + j + p * width,
                  __builtin_convertvector(sums[g][p], Pack<float>) * units_[top + i + g] * units);
          });
        });
      }
    }
  }

  // `Fused` takes VNNI's one instruction for the same sum. It is no part of x86-64-v4, so the
  // compiler may not choose it.
  template <bool Fused>
  [[gnu::always_inline]] static Pairs plus_products(Pairs sum, Pairs a, Pairs b) {
#if defined(__AVX512F__)
    if constexpr (!Fused) return sum + Pairs(_mm512_madd_epi16(__m512i(a), __m512i(b)));
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif defined(__AVX2__)
    return sum + Pairs(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#else
    return sum + (a >> 16) * (b >> 16) + (a << 16 >> 16) * (b << 16 >> 16);
#endif
  }

  Index pairs_ = 0;
  Buffer<std::int32_t> values_;
  Buffer<float> units_;
};

}  // namespace lrcore
