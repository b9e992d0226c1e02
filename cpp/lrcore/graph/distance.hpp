// Squared Euclidean distances as sums of squared differences, which do not suffer the cancellation
// of ‖a‖² + ‖b‖² − 2 a·b. The searches screen with products and decide with these.
#pragma once

#include "lrcore/core/simd.hpp"

namespace lrcore {

template <class T>
inline T squared_distance(const T* a, const T* b, Index size) {
  constexpr int width = lanes<T>;
  Pack<T> sums[4] = {};
  const auto add = [&](int chain, Index at) {
    const Pack<T> gap = load(a + at) - load(b + at);
    sums[chain] += gap * gap;
  };
  Index i = 0;
  for (; i + 4 * width <= size; i += 4 * width) unroll<4>([&](int c) { add(c, i + c * width); });
  for (; i + width <= size; i += width) add(0, i);
  T total = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < size; ++i) total += (a[i] - b[i]) * (a[i] - b[i]);
  return total;
}

template <class T>
inline T squared_distance(Dense<const T> a, Index i, Dense<const T> b, Index j) {
  return squared_distance(a.row(i), b.row(j), a.cols);
}

template <class T>
T squared_distance(const Csr<T>& a, Index i, const Csr<T>& b, Index j) {
  double total = 0;
  const auto add = [&](double gap) { total += gap * gap; };
  Index e = a.begin(i), f = b.begin(j);
  while (e < a.end(i) && f < b.end(j)) {
    const bool in_a = a.indices[e] <= b.indices[f], in_b = b.indices[f] <= a.indices[e];
    add(double(a.values[e]) * in_a - double(b.values[f]) * in_b);
    e += in_a;
    f += in_b;
  }
  for (; e < a.end(i); ++e) add(a.values[e]);
  for (; f < b.end(j); ++f) add(b.values[f]);
  return T(total);
}

// Bit i is set where lane i of a comparison of packs of T holds.
template <class T, class Mask>
[[gnu::always_inline]] inline unsigned lane_bits(Mask mask) {
#if defined(__AVX512DQ__)
  return sizeof(T) == 4 ? _mm512_movepi32_mask(__m512i(mask)) : _mm512_movepi64_mask(__m512i(mask));
#elif defined(__AVX2__)
  return sizeof(T) == 4 ? _mm256_movemask_ps(__m256(mask)) : _mm256_movemask_pd(__m256d(mask));
#else
  unsigned bits = 0;
  unroll<lanes<T> >([&](int i) { bits |= mask[i] & (1u << i); });
  return bits;
#endif
}

}  // namespace lrcore
