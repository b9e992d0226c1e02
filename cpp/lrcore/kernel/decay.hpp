// The exponential of a register, for arguments that are never positive. Eigen's covers the whole
// range, denormals included, and takes several times as long.
#pragma once

#include <array>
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

}  // namespace lrcore
