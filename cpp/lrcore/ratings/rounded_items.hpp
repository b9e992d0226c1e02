// The items' vectors at one byte an entry, from which an upper bound on any score comes at a
// quarter of the reading and of the arithmetic.
#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <optional>

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

// A block of the copy holds this many items, and for each of them runs of this many entries.
inline constexpr Index block_items = 64, block_run = 2;
// No rounded vector is longer than this, so the product of two fits in 16 bits.
inline constexpr float rounded_length = 181;

// At least the true length, whatever the rounding here and in a product. NaN counts as infinite.
inline float length_bound(const float* vector, Index size) {
  const float length = std::sqrt(dot(vector, vector, size) + 1e-30f) * (1.001f + 1e-7f * size);
  return std::isnan(length) ? std::numeric_limits<float>::infinity() : length;
}

// Entries are near whole multiples of `step`. No vector is longer than `length`, and `error` bounds
// the length of what rounding loses, and covers the rounding of a float product too.
struct Rounding {
  float step, error, length;

  // The most by which the product of two rounded vectors is off.
  float slack(Rounding other) const {
    return (length + error) * other.error + error * other.length;
  }
};

// Replaces each entry by its multiple of the step, which is at most `most` in size.
inline Rounding round_alike(Dense<float> vectors, int most) {
  constexpr int width = lanes<float>;
  const Index size = vectors.cols, whole = size / width * width;
  float length = 0, largest = 0, most_lost = 0;
  Pack<float> squares{};
  for (Index j = 0; j < vectors.rows; ++j) {
    const float* vector = vectors.row(j);
    length = std::max(length, length_bound(vector, size));
    for (Index k = 0; k < whole; k += width) {
      const Pack<float> square = load(vector + k) * load(vector + k);
      squares = square > squares ? square : squares;
    }
    for (Index k = whole; k < size; ++k) largest = std::max(largest, vector[k] * vector[k]);
  }
  unroll<width>([&](int lane) { largest = std::max(largest, squares[lane]); });
  const float room = rounded_length - 0.5f * std::sqrt(float(size));  // rounding can add the rest
  if (!(length < 1e18f && length > 1e-14f && room > 1)) {
    fill(vectors, 0);
    return {0, length, length};
  }
  const float step = std::max(std::sqrt(largest) / most, length / room), inverse = 1 / step;
  for (Index j = 0; j < vectors.rows; ++j) {
    const auto round = [&](auto& entry) {
      constexpr float no_fraction = 0x1.8p23f;  // a sum of this size holds whole numbers only
      const auto exact = entry * inverse;
      entry = (exact + no_fraction) - no_fraction;
      return (exact - entry) * (exact - entry);
    };
    float* const vector = vectors.row(j);
    Pack<float> losses{};
    for (Index k = 0; k < whole; k += width) {
      Pack<float> entries = load(vector + k);
      losses += round(entries);
      store(vector + k, entries);
    }
    float lost = sum_lanes(losses);
    for (Index k = whole; k < size; ++k) lost += round(vector[k]);
    most_lost = std::max(most_lost, lost);
  }
  return {step, 1.001f * step * std::sqrt(most_lost) + length * (1e-5f + 2e-7f * size), length};
}

// Item j has the vector scales[j] · vectors[j]. The copy is ordered from the longest one down.
template <class Byte, class Float>
struct RoundedItemsOf {
  Dense<const float> vectors;
  std::optional<Span<const float>> scales;
  Span<const Code> order;  // the item at each place
  Dense<Byte> bytes;       // per block: run by run, item by item; 128 stands for 0
  Dense<Float> terms;      // per block: the fields of a Rounding

  float scale(Code item) const { return scales ? (*scales)[item] : 1; }
  Rounding rounding(Index b) const { return {terms(b, 0), terms(b, 1), terms(b, 2)}; }

  void check() const {
    require(order.size == vectors.rows && (!scales || scales->size == order.size) &&
                bytes.rows == ceil_div(order.size, block_items) &&
                bytes.cols == block_items * round_up(vectors.cols, block_run) &&
                terms.rows == bytes.rows && terms.cols == 3,
            "the rounded vectors do not match the vectors");
  }
};
using RoundedItems = RoundedItemsOf<const std::uint8_t, const float>;

inline void round_vectors(RoundedItemsOf<std::uint8_t, float> items) {
  items.check();
  const Index size = items.order.size, rank = items.vectors.cols;
  for (const Code item : items.order) require(0 <= item && item < size, "an item is out of range");
  const auto round_blocks = [&](Index begin, Index end, Buffer<float>& buffer) {
    const Dense<float> copy = scratch(buffer, block_items, round_up(rank, block_run));
    for (Index block = begin; block < end; ++block) {
      const Index first = block * block_items, count = std::min(block_items, size - first);
      fill(copy, 0);
      for (Index j = 0; j < count; ++j) {
        const Code item = items.order[first + j];
        add_scaled(copy.row(j), items.scale(item), items.vectors.row(item), rank);
      }
      const Rounding found = round_alike(copy.row_range(0, count), 127);
      std::memcpy(items.terms.row(block), &found, sizeof found);
      std::uint8_t* target = items.bytes.row(block);
      for (Index k = 0; k < copy.cols; k += block_run)
        for (Index j = 0; j < block_items; ++j)
          unroll<block_run>([&](int e) { *target++ = 128 + int(copy(j, k + e)); });
    }
  };
  parallel_for_with<Buffer<float>>(items.bytes.rows, rows_for_work(items.bytes.cols), round_blocks);
  // Each length becomes the longest from there on, so that the order need only be about right.
  for (Index block = items.terms.rows - 1; block > 0; --block)
    items.terms(block - 1, 2) = std::max(items.terms(block - 1, 2), items.terms(block, 2));
}

// A query's run of entries, twice over, since 32 bits are the least that a load can broadcast.
// Entries within ±63 keep the instruction that multiplies bytes from saturating.
struct QueryRun {
  static constexpr int most = 63;
  std::int8_t entries[2 * block_run];
};

using BlockSums = std::uint16_t[block_items];
// Products with this many queries at once fill half of the registers.
inline constexpr int block_queries = register_bytes == 64 ? 8 : register_bytes / 16;

[[gnu::always_inline]] inline Pack<std::uint16_t> run_products(Pack<std::uint16_t> items,
                                                               const QueryRun& run) {
  using Sums = Pack<std::uint16_t>;
#if defined(__AVX2__)
  std::int32_t entries;
  std::memcpy(&entries, &run, sizeof entries);
#if defined(__AVX512BW__)
  return Sums(_mm512_maddubs_epi16(__m512i(items), _mm512_set1_epi32(entries)));
#else
  return Sums(_mm256_maddubs_epi16(__m256i(items), _mm256_set1_epi32(entries)));
#endif
#else
  static_assert(std::endian::native == std::endian::little);
  const Sums first = items & 255, second = items >> 8;
  return first * std::uint16_t(run.entries[0]) + second * std::uint16_t(run.entries[1]);
#endif
}

// The product of each query with each item of a block, modulo 2¹⁶. Meanwhile half a block is
// fetched from `next`.
template <int Queries>
void block_products(const std::uint8_t* block, const QueryRun* const* queries, Index runs,
                    BlockSums* sums, const std::uint8_t* next) {
  constexpr int width = lanes<std::uint16_t>, packs = block_items / width;
  Pack<std::uint16_t> totals[Queries][packs] = {};
  const QueryRun* own[Queries];
  unroll<Queries>([&](int q) { own[q] = queries[q]; });
  for (Index r = 0; r < runs; ++r, block += block_items * block_run) {
    __builtin_prefetch(next + r * block_items, 0, 2);
    unroll<Queries>([&](int q) {
      unroll<packs>([&](int p) {
        const auto items = Pack<std::uint16_t>(load(block + p * register_bytes));
        totals[q][p] += run_products(items, own[q][r]);
      });
    });
  }
  unroll<Queries>(
      [&](int q) { unroll<packs>([&](int p) { store(sums[q] + p * width, totals[q][p]); }); });
}

}  // namespace lrcore
