// A few top-n lists by the score query · vectors[item], for a service that answers call by call.
//
// Such a call is bound by reading the vectors. So it reads a copy rounded to one byte an entry,
// which gives an upper bound on each score, and computes only the scores that could enter the
// list. The list is exactly that of a full scan. The copy is ordered from the longest vector down,
// so that the scan also ends once no vector is long enough.
#pragma once

#include <bit>

#include "lrcore/ratings/top_products.hpp"

namespace lrcore {

// A block of the copy holds this many items, and for each of them runs of this many entries.
inline constexpr Index sketch_items = 64, sketch_run = 2;
// No rounded vector is longer than this, so the product of two fits in 16 bits.
inline constexpr float sketch_length = 181;

template <class Byte, class Float>
struct SketchOf {
  Span<const Code> order;  // the item at each place
  Dense<Byte> bytes;       // per block: run by run, item by item; 128 stands for 0
  Dense<Float> terms;      // per block: the fields of a Rounding

  void check(Dense<const float> vectors) const {
    require(order.size == vectors.rows && bytes.rows == ceil_div(vectors.rows, sketch_items) &&
                bytes.cols == sketch_items * round_up(vectors.cols, sketch_run) &&
                terms.rows == bytes.rows && terms.cols == 3,
            "the rounded vectors do not match the vectors");
  }
};

// Entries are near whole multiples of `step`. No vector is longer than `length`, and `error` bounds
// the length of what rounding loses, and covers the rounding of a float product too.
struct Rounding {
  float step, error, length;
};

// Calls put(j, k, level) for entry k of vector(j), with |level| ≤ `most`.
template <class Vector, class Put>
Rounding round_alike(Index count, Index size, int most, Vector&& vector, Put&& put) {
  float length = 0, largest = 0, most_lost = 0;
  for (Index j = 0; j < count; ++j) {
    length = std::max(length, length_bound(vector(j), size));
    for (Index k = 0; k < size; ++k) largest = std::max(largest, std::abs(vector(j)[k]));
  }
  const float room = sketch_length - 0.5f * std::sqrt(float(size));  // rounding can add the rest
  if (!(length < 1e18f && length > 1e-14f && room > 1)) return {0, length, length};
  const float step = std::max(largest / most, length / room), inverse = 1 / step;
  for (Index j = 0; j < count; ++j) {
    float lost = 0;
    for (Index k = 0; k < size; ++k) {
      const float exact = vector(j)[k] * inverse, level = std::rint(exact);
      lost += (exact - level) * (exact - level);
      put(j, k, int(level));
    }
    most_lost = std::max(most_lost, lost);
  }
  return {step, 1.001f * step * std::sqrt(most_lost) + length * (1e-5f + 2e-7f * size), length};
}

inline void round_vectors(Dense<const float> vectors, Span<const Code> order,
                          Dense<std::uint8_t> bytes, Dense<float> terms) {
  SketchOf<std::uint8_t, float>{order, bytes, terms}.check(vectors);
  for (const Code item : order) require(0 <= item && item < order.size, "an item is out of range");
  parallel_for(bytes.rows, rows_for_work(bytes.cols), [&](Index begin, Index end) {
    fill(bytes.row_range(begin, end), 128);
    for (Index block = begin; block < end; ++block) {
      const Index first = block * sketch_items;
      std::uint8_t* const target = bytes.row(block);
      const Rounding found = round_alike(
          std::min(sketch_items, order.size - first), vectors.cols, 127,
          [&](Index j) { return vectors.row(order[first + j]); },
          [&](Index j, Index k, int level) {
            target[(k / sketch_run * sketch_items + j) * sketch_run + k % sketch_run] = 128 + level;
          });
      std::memcpy(terms.row(block), &found, sizeof found);
    }
  });
  // Each length becomes the longest from there on, so that the order need only be about right.
  for (Index block = terms.rows - 1; block > 0; --block)
    terms(block - 1, 2) = std::max(terms(block - 1, 2), terms(block, 2));
}

// The product of `levels` with each item of a block, modulo 2¹⁶. Levels within ±63 keep the
// instruction that multiplies bytes from saturating.
inline void block_products(const std::uint8_t* block, const std::int8_t* levels, Index runs,
                           std::uint16_t (&sums)[sketch_items]) {
#if defined(__AVX2__)
  __m256i totals[sketch_items / 16] = {};
  for (Index r = 0; r < runs; ++r, block += sketch_items * sketch_run) {
    std::int16_t run;
    std::memcpy(&run, levels + r * sketch_run, sizeof run);
    unroll<sketch_items / 16>([&](int p) {
      const __m256i items = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(block) + p);
      totals[p] = _mm256_add_epi16(totals[p], _mm256_maddubs_epi16(items, _mm256_set1_epi16(run)));
    });
  }
  std::memcpy(sums, totals, sizeof sums);
#else
  std::fill_n(sums, sketch_items, 0);
  for (Index r = 0; r < runs; ++r, block += sketch_items * sketch_run, levels += sketch_run) {
    const std::int16_t first = levels[0], second = levels[1];
    for (Index j = 0; j < sketch_items; ++j)
      sums[j] += block[2 * j] * first + block[2 * j + 1] * second;
  }
#endif
}

// One bit for each lane in which a comparison of float packs holds.
template <class Mask>
std::uint32_t lane_bits(Mask mask) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_movemask_ps(__m256(mask));
#else
  std::uint32_t bits = 0;
  if (any_lane(mask)) unroll<lanes<float> >([&](int j) { bits |= mask[j] & (1 << j); });
  return bits;
#endif
}

// Offers the items that could enter `best`, if admit(item).
template <class Admit>
void offer_promising(const float* query, Dense<const float> vectors,
                     SketchOf<const std::uint8_t, const float> sketch, TopK<float>& best,
                     Admit&& admit) {
  const auto& [order, bytes, terms] = sketch;
  std::vector<std::int8_t> levels(round_up(vectors.cols, sketch_run));
  std::uint16_t shift = 0;
  const Rounding own = round_alike(
      1, vectors.cols, 63, [&](Index) { return query; },
      [&](Index, Index k, int level) {
        levels[k] = level;
        shift += 128 * level;
      });
  for (Index block = 0; block < bytes.rows; ++block) {
    const Rounding theirs{terms(block, 0), terms(block, 1), terms(block, 2)};
    if (own.length * theirs.length < best.threshold()) break;
    const float step = own.step * theirs.step;
    const float slack = (own.length + own.error) * theirs.error + own.error * theirs.length;
    std::uint16_t sums[sketch_items];
    block_products(bytes.row(block), levels.data(), levels.size() / sketch_run, sums);
    std::int16_t highest = std::numeric_limits<std::int16_t>::min();
    for (const std::uint16_t sum : sums) highest = std::max(highest, std::int16_t(sum - shift));
    if (highest * step + slack < best.threshold()) continue;
    float bounds[sketch_items];
    std::uint64_t open = 0;
    for (int j = 0; j < sketch_items; ++j) bounds[j] = std::int16_t(sums[j] - shift) * step + slack;
    for (int j = 0; j < sketch_items; j += lanes<float>)
      open |= std::uint64_t{lane_bits(~(load(bounds + j) < broadcast(best.threshold())))} << j;
    for (; open; open &= open - 1) {
      const Index j = std::countr_zero(open), place = block * sketch_items + j;
      if (place >= order.size || bounds[j] < best.threshold()) continue;
      const Code item = order[place];
      if (admit(item)) best.offer(dot(query, vectors.row(item), vectors.cols), item);
    }
  }
}

// Entries that `queries` lacks are 1. The sorted items of `seen` are left out of every list, and
// `offset` is added to every score.
inline void top_of_rounded(Dense<const float> queries, float offset, Span<const Code> seen,
                           Dense<const float> vectors, Span<const Code> order,
                           Dense<const std::uint8_t> bytes, Dense<const float> terms,
                           TopLists lists) {
  const SketchOf<const std::uint8_t, const float> sketch{order, bytes, terms};
  sketch.check(vectors);
  lists.check(queries.rows, vectors.rows);
  require(queries.cols <= vectors.cols, "top_of_rounded: the queries are too long");
  std::vector<float> query(vectors.cols, 1);
  TopK<float> best;
  for (Index i = 0; i < queries.rows; ++i) {
    std::copy_n(queries.row(i), queries.cols, query.data());
    lists.start(best);
    offer_promising(query.data(), vectors, sketch, best, [&](Code item) {
      return lists.permits(i, item) && !has_sorted(seen.begin(), seen.end(), item);
    });
    lists.write(i, best);
    for (Index rank = 0; rank < lists.scores.cols; ++rank) lists.scores(i, rank) += offset;
    poll_interrupt();
  }
}

}  // namespace lrcore
