// Functions that decay with distance, on a register. Eigen's exponential covers the whole range,
// denormals included, and takes several times as long as one for arguments that are never positive.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "lrcore/core/simd.hpp"

namespace lrcore {

// 2^min(x, 0), or zero where that is below the smallest normal number.
template <class T>
[[gnu::always_inline]] inline Pack<T> decay(Pack<T> x) {
  using Limits = std::numeric_limits<T>;
  using Bits = decltype(x < x);
  constexpr int degree = sizeof(T) == 4 ? 7 : 12, mantissa = Limits::digits - 1;
  constexpr T bias = Limits::max_exponent - 1;
  // Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
  constexpr T rounder = T(std::int64_t{3} << (mantissa - 1)) + bias;
  x = x > -bias ? x : broadcast(-bias);
  x = x < 0 ? x : Pack<T>{};
  const Pack<T> rounded = x + rounder, fraction = x - (rounded - rounder);
  constexpr auto taylor = [] {
    std::array<double, degree + 1> terms{1};
    for (int k = 1; k <= degree; ++k) terms[k] = terms[k - 1] * std::numbers::ln2 / k;
    return terms;
  }();
  Pack<T> sum = broadcast(T(taylor[degree]));
  unroll<degree>([&](int k) { sum = sum * fraction + T(taylor[degree - 1 - k]); });
  return sum * Pack<T>(Bits(rounded) << mantissa);
}

// √max(x, 0)
template <class T>
[[gnu::always_inline]] inline Pack<T> root(Pack<T> x) {
  x = x > 0 ? x : Pack<T>{};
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

  [[gnu::always_inline]] Pack<T> operator()(Pack<T> squared) const {
    // The bound keeps an overflowed distance from giving ∞ · 0.
    const Pack<T> r = root<T>(squared < T(1e8) ? squared : broadcast(T(1e8)));
    return ((b * r + a) * r + T(1)) * decay<T>(r * T(-std::numbers::log2e));
  }
};

}  // namespace lrcore
