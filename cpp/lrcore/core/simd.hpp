// One register of T, at the width of the instruction set being built. Loads need no alignment,
// and no result depends on an address.
#pragma once

#include <cstring>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#include "lrcore/core/arrays.hpp"

namespace lrcore {

#if defined(__AVX512F__)
inline constexpr int register_bytes = 64;
#elif defined(__AVX2__)
inline constexpr int register_bytes = 32;
#else
inline constexpr int register_bytes = 16;
#endif

template <class T, int Bytes>
struct PackOf {
  typedef T type __attribute__((vector_size(Bytes)));
};

template <class T>
using Pack = typename PackOf<T, register_bytes>::type;

template <class T>
inline constexpr int lanes = register_bytes / sizeof(T);

template <class T>
[[gnu::always_inline]] inline Pack<T> load(const T* source) {
  Pack<T> pack;
  std::memcpy(&pack, source, sizeof pack);
  return pack;
}

template <class T>
[[gnu::always_inline]] inline void store(T* target, Pack<T> pack) {
  typedef T Unaligned __attribute__((vector_size(register_bytes), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(target) = pack;
}

template <class T>
[[gnu::always_inline]] inline Pack<T> broadcast(T value) {
  return value - Pack<T>{};
}

template <class P>
[[gnu::always_inline]] inline auto sum_lanes(P pack) {
  using T = std::remove_cvref_t<decltype(pack[0])>;
  if constexpr (sizeof(P) == 2 * sizeof(T)) {
    return T(pack[0] + pack[1]);
  } else {
    typename PackOf<T, sizeof(P) / 2>::type halves[2];
    std::memcpy(halves, &pack, sizeof pack);
    return sum_lanes(halves[0] + halves[1]);
  }
}

// Whether a comparison of packs holds in any lane.
template <class Mask>
[[gnu::always_inline]] inline bool any_lane(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_ps(__m256(mask)) != 0;
#elif defined(__SSE2__)
  return _mm_movemask_ps(__m128(mask)) != 0;
#else
  return sum_lanes(mask) != 0;
#endif
}

// Calls body(0), …, body(Count − 1) with constant arguments, so arrays of packs stay in registers.
template <int Count, class Body>
[[gnu::always_inline]] inline void unroll(Body&& body) {
#pragma GCC unroll 32
  for (int i = 0; i < Count; ++i) body(i);
}

// Calls body(std::integral_constant<int, count>) for a run-time count in [1, Most].
template <int Most, class Body>
[[gnu::always_inline]] inline void with_constant(Index count, Body&& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, body);
  }
  body(std::integral_constant<int, Most>{});
}

template <class T>
inline T dot(const T* a, const T* b, Index size) {
  constexpr int width = lanes<T>;
  Pack<T> even{}, odd{};
  Index i = 0;
  for (; i + 2 * width <= size; i += 2 * width) {
    even += load(a + i) * load(b + i);
    odd += load(a + i + width) * load(b + i + width);
  }
  if (i + width <= size) {
    even += load(a + i) * load(b + i);
    i += width;
  }
  T total = sum_lanes(even + odd);
  for (; i < size; ++i) total += a[i] * b[i];
  return total;
}

// target += scale · source
template <class T>
inline void add_scaled(T* __restrict target, T scale, const T* __restrict source, Index size) {
  for (Index i = 0; i < size; ++i) target[i] += scale * source[i];
}

}  // namespace lrcore
