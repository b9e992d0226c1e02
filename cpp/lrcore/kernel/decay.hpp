// Functions that decay with distance, on a register. Eigen's exponential covers the whole range,
// denormals included, and takes several times as long as one for arguments that are never positive.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "lrcore/core/simd.hpp"

namespace lrcore {

// max(x, bound) and min(x, bound); NaN becomes the bound. Compilers make two steps of each.
template <class T>
[[gnu::always_inline]] inline Pack<T> at_least(Pack<T> x, T bound) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_maskz_max_ps(0xffff, x, broadcast(bound));
#endif
  return x > bound ? x : broadcast(bound);
}

template <class T>
[[gnu::always_inline]] inline Pack<T> at_most(Pack<T> x, T bound) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_maskz_min_ps(0xffff, x, broadcast(bound));
#endif
  return x < bound ? x : broadcast(bound);
}

// Below this power of two, `powers_of_two` gives zero.
template <class T>
inline constexpr T least_power = 1 - std::numeric_limits<T>::max_exponent;

// x ← 2^x, for x from `least_power` to zero. Each step waits for the one before, so the steps of
// several registers alternate.
template <class T, int Count>
[[gnu::always_inline]] inline void powers_of_two(Pack<T> (&x)[Count]) {
  using Bits = decltype(x[0] < x[0]);
  constexpr int degree = sizeof(T) == 4 ? 7 : 12, mantissa = std::numeric_limits<T>::digits - 1;
  // Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
  constexpr T rounder = T(std::int64_t{3} << (mantissa - 1)) - least_power<T>;
  constexpr auto taylor = [] {
    std::array<double, degree + 1> terms{1};
    for (int k = 1; k <= degree; ++k) terms[k] = terms[k - 1] * std::numbers::ln2 / k;
    return terms;
  }();
  Pack<T> rounded[Count], sums[Count];
  unroll<Count>([&](int p) {
    rounded[p] = x[p] + rounder;
    x[p] -= rounded[p] - rounder;
    sums[p] = broadcast(T(taylor[degree]));
  });
  unroll<degree>([&](int k) {
    unroll<Count>([&](int p) { sums[p] = sums[p] * x[p] + T(taylor[degree - 1 - k]); });
  });
  unroll<Count>([&](int p) { x[p] = sums[p] * Pack<T>(Bits(rounded[p]) << mantissa); });
}

// 2^min(x, 0), or zero where that is below the smallest normal number.
template <class T>
[[gnu::always_inline]] inline Pack<T> decay(Pack<T> x) {
  Pack<T> powers[] = {at_most(at_least(x, least_power<T>), T(0))};
  powers_of_two<T>(powers);
  return powers[0];
}

// √x, for x ≥ 0
template <class T>
[[gnu::always_inline]] inline Pack<T> root(Pack<T> x) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4)
    return _mm512_maskz_sqrt_ps(0xffff, x);
  else
    return _mm512_maskz_sqrt_pd(0xff, x);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4)
    return _mm256_sqrt_ps(x);
  else
    return _mm256_sqrt_pd(x);
#else
  unroll<lanes<T> >([&](int lane) { x[lane] = std::sqrt(x[lane]); });
  return x;
#endif
}

// (1 + a r + b r²) exp(−r): the Matérn kernels of smoothness 1/2, 3/2 and 5/2, and between those
// a mixture of the two nearest.
template <class T>
struct Matern {
  T a, b;

  explicit Matern(double smoothness)
      : a(T(std::min(smoothness - 0.5, 1.0))), b(T(std::max(smoothness - 1.5, 0.0) / 3)) {}

  // From squared distances to the kernel's values.
  template <int Count>
  [[gnu::always_inline]] void operator()(Pack<T> (&x)[Count]) const {
    // From this distance on, the exponential is zero. One that overflowed may be NaN.
    constexpr T farthest = least_power<T> * T(-std::numbers::ln2);
    Pack<T> powers[Count];
    unroll<Count>(
        [&](int p) { x[p] = root<T>(at_least(at_most(x[p], farthest * farthest), T(0))); });
    unroll<Count>([&](int p) { powers[p] = x[p] * T(-std::numbers::log2e); });
    powers_of_two<T>(powers);
    unroll<Count>([&](int p) { x[p] = ((b * x[p] + a) * x[p] + T(1)) * powers[p]; });
  }
};

}  // namespace lrcore
