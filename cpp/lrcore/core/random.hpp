// A counter-based generator (SplitMix64's mixer). Key a stream by the global row number, and its
// draws do not depend on how rows are split among threads or machines.
#pragma once

#include <cmath>
#include <cstdint>

#include "lrcore/core/arrays.hpp"

namespace lrcore {

class Random {
 public:
  Random(std::uint64_t seed, std::uint64_t stream) : counter_(mix(mix(seed + step) ^ stream)) {}

  std::uint64_t bits() { return mix(counter_ += step); }

  // In [0, 1).
  double uniform() { return double(std::int64_t(bits() >> 11)) * 0x1p-53; }

  // In [0, bound).
  Index below(Index bound) { return Index((__uint128_t(bits()) * std::uint64_t(bound)) >> 64); }

 private:
  static constexpr std::uint64_t step = 0x9e3779b97f4a7c15;

  static std::uint64_t mix(std::uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  std::uint64_t counter_;
};

}  // namespace lrcore
