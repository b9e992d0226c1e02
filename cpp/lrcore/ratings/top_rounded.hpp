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
inline constexpr Index sketch_items = 32, sketch_run = 4;

template <class Byte, class Float>
struct SketchOf {
  Span<const Code> order;  // the item at each place
  Dense<Byte> bytes;       // per block: run by run, item by item; 128 stands for 0
  Dense<Float> terms;      // per block: the items' steps, their rounding errors, their lengths

  void check(Dense<const float> vectors) const {
    require(order.size == vectors.rows && bytes.rows == ceil_div(vectors.rows, sketch_items) &&
                bytes.cols == sketch_items * round_up(vectors.cols, sketch_run) &&
                terms.rows == bytes.rows && terms.cols == 3 * sketch_items,
            "the rounded vectors do not match the vectors");
  }
};

struct Rounding {
  float step, error, length;
};

// Calls put(k, level) with |level| ≤ `most`, such that vector[k] is near level · step. The error
// bounds the length of what is lost, and covers the rounding of a float product too.
template <class Put>
Rounding round_vector(const float* vector, Index size, int most, Put&& put) {
  const float length = length_bound(vector, size);
  if (!(length < 1e18f && length > 1e-14f)) return {0, length, length};
  float largest = 0, lost = 0;
  for (Index k = 0; k < size; ++k) largest = std::max(largest, std::abs(vector[k]));
  const float step = largest / most, inverse = most / largest;
  for (Index k = 0; k < size; ++k) {
    const float level = std::rint(vector[k] * inverse), rest = (vector[k] - level * step) / length;
    lost += rest * rest;
    put(k, int(level));
  }
  return {step, length * (1.001f * std::sqrt(lost) + 1e-5f + 2e-7f * size), length};
}

inline void round_vectors(Dense<const float> vectors, Span<const Code> order,
                          Dense<std::uint8_t> bytes, Dense<float> terms) {
  SketchOf<std::uint8_t, float>{order, bytes, terms}.check(vectors);
  parallel_for(bytes.rows, rows_for_work(bytes.cols), [&](Index begin, Index end) {
    fill(bytes.row_range(begin, end), 128);
    fill(terms.row_range(begin, end), 0);
    for (Index place = begin * sketch_items; place < std::min(end * sketch_items, order.size);
         ++place) {
      require(0 <= order[place] && order[place] < order.size, "an item is out of range");
      const Index block = place / sketch_items, j = place % sketch_items;
      const Rounding found =
          round_vector(vectors.row(order[place]), vectors.cols, 127, [&](Index k, int level) {
            bytes(block, (k / sketch_run * sketch_items + j) * sketch_run + k % sketch_run) +=
                level;
          });
      terms(block, j) = found.step;
      terms(block, sketch_items + j) = found.error;
      terms(block, 2 * sketch_items + j) = found.length;
    }
  });
  // Each length becomes the longest from there on, so that the order need only be about right.
  float longest = 0;
  for (Index place = order.size; place-- > 0;) {
    float& length = terms(place / sketch_items, 2 * sketch_items + place % sketch_items);
    length = longest = std::max(longest, length);
  }
}

// The product of `levels` with each item of a block. Levels within ±63 keep pairs within 16 bits.
inline void block_products(const std::uint8_t* block, const std::int8_t* levels, Index runs,
                           std::int32_t (&sums)[sketch_items]) {
#if defined(__AVX2__)
  __m256i totals[sketch_items / 8] = {};
  for (Index r = 0; r < runs; ++r, block += sketch_items * sketch_run) {
    std::int32_t run;
    std::memcpy(&run, levels + r * sketch_run, sizeof run);
    unroll<sketch_items / 8>([&](int p) {
      const __m256i items = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(block) + p);
      const __m256i pairs = _mm256_maddubs_epi16(items, _mm256_set1_epi32(run));
      totals[p] = _mm256_add_epi32(totals[p], _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    });
  }
  std::memcpy(sums, totals, sizeof sums);
#else
  std::fill_n(sums, sketch_items, 0);
  for (Index r = 0; r < runs; ++r, block += sketch_items * sketch_run, levels += sketch_run)
    for (Index j = 0; j < sketch_items; ++j)
      unroll<sketch_run>(
          [&](int k) { sums[j] += std::int16_t(block[j * sketch_run + k] * levels[k]); });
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
  std::int32_t shift = 0;
  const Rounding own = round_vector(query, vectors.cols, 63, [&](Index k, int level) {
    levels[k] = level;
    shift += 128 * level;
  });
  for (Index block = 0; block < bytes.rows; ++block) {
    const float *steps = terms.row(block), *errors = steps + sketch_items,
                *lengths = errors + sketch_items;
    if (own.length * lengths[0] < best.threshold()) break;
    std::int32_t sums[sketch_items];
    block_products(bytes.row(block), levels.data(), levels.size() / sketch_run, sums);
    float bounds[sketch_items];
    std::uint32_t open = 0;
    for (int j = 0; j < sketch_items; ++j)
      bounds[j] = float(sums[j] - shift) * steps[j] * own.step +
                  (own.length + own.error) * errors[j] + own.error * lengths[j];
    for (int j = 0; j < sketch_items; j += lanes<float>)
      open |= lane_bits(~(load(bounds + j) < broadcast(best.threshold()))) << j;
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
