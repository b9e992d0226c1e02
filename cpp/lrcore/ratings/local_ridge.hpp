// Ridge regressions in which each target has a few inputs of its own, without the whole of XᵀX.
//
// A matrix of `sources` has a row per target, which lists its inputs in ascending order, then −1.
#pragma once

#include <bit>
#include <numeric>

#include "lrcore/core/parallel.hpp"
#include "lrcore/linalg/product_row.hpp"
#include "lrcore/ratings/normal_equations.hpp"

namespace lrcore {

// A number of at least 0 that `count` of the values exceed, if as many are positive, and not many
// more. Counting takes whole registers, so a few bisections cost less than a selection among all.
inline float floor_of_largest(const float* values, Index size, Index count) {
  constexpr int bisections = 10;
  float low = 0, high = 0;
  for (Index e = 0; e < size; ++e) high = std::max(high, values[e]);
  for (int step = 0, above = Code(size); step < bisections && above > count + count / 8; ++step) {
    const float middle = low > 0 ? (low + high) / 2 : high / 4;
    int found = 0;
    for (Index e = 0; e < size; ++e) found += values[e] > middle;
    if (found < count) {
      high = middle;
    } else {
      low = middle, above = found;
    }
  }
  return low;
}

// For each row t of a · b, the columns with the largest positive (a · b)[t, i] · scales[i], other
// than column skipped[t]. `products` gets their unscaled entries.
inline void strongest_products(Csr<float> a, Csr<float> b, Span<const float> scales,
                               Span<const Code> skipped, Dense<Code> sources,
                               Dense<float> products) {
  require(a.cols == b.rows && scales.size == b.cols && skipped.size == a.rows &&
              sources.rows == a.rows && products.rows == a.rows && products.cols == sources.cols,
          "strongest_products: shapes do not match");
  struct Workspace {
    ProductRow row;
    std::vector<std::uint64_t> keys;
    Buffer<float> strengths;
  };
  const Index k = sources.cols;
  parallel_for_with<Workspace>(a.rows, 16, [&](Index begin, Index end, Workspace& work) {
    auto& keys = work.keys;
    for (Index t = begin; t < end; ++t) {
      work.row.compute(a, t, b);
      const auto [columns, sums, size] = work.row.drain();
      float* const strengths = scratch(work.strengths, 1, size).data;
      for (Index e = 0; e < size; ++e)
        strengths[e] = columns[e] == skipped[t] ? 0 : sums[e] * scales[columns[e]];
      const float least = floor_of_largest(strengths, size, k);
      // Positive floats order as their bits do. Ties go to the entry that was met first.
      keys.resize(size);
      Index kept = 0;
      for (Index e = 0; e < size; ++e) {
        keys[kept] = std::uint64_t(~std::bit_cast<std::uint32_t>(strengths[e])) << 32 | e;
        kept += strengths[e] > least;
      }
      if (kept > k) std::nth_element(keys.begin(), keys.begin() + k, keys.begin() + kept);
      keys.resize(std::min(kept, k));
      for (auto& key : keys) key = std::uint64_t(columns[Code(key)]) << 32 | std::uint32_t(key);
      std::sort(keys.begin(), keys.end());
      for (Index s = 0; s < k; ++s) {
        const bool found = s < Index(keys.size());
        sources(t, s) = found ? columns[Code(keys[s])] : -1;
        products(t, s) = found ? sums[Code(keys[s])] : 0;
      }
      poll_interrupt();
    }
  });
}

inline Index count_sources(Dense<const Code> sources, Index target) {
  return std::find(sources.row(target), sources.row(target) + sources.cols, -1) -
         sources.row(target);
}

// Where row s of a packed upper triangle of this size starts.
constexpr Index packed_row(Index s, Index size) { return s * size - s * (s - 1) / 2; }

// Row t of `grams` gets the upper triangle of (a · b)[sources[t], sources[t]], packed by rows.
// Each row of a · b is summed once, and dealt to all the targets that want a piece of it.
inline void local_grams(Csr<float> a, Csr<float> b, Dense<const Code> sources, Dense<float> grams) {
  require(a.cols == b.rows && a.rows == b.cols && grams.rows == sources.rows &&
              grams.cols == packed_row(sources.cols, sources.cols),
          "local_grams: shapes do not match");
  struct Use {
    Code target;
    std::uint16_t slot, size;
  };
  require(sources.cols < 1 << 16, "local_grams: too many sources");
  std::vector<Index> starts(a.rows + 2);
  for (Index t = 0; t < sources.rows; ++t)
    for (const Code input : Span<const Code>{sources.row(t), count_sources(sources, t)}) {
      require(input >= 0 && input < a.rows, "local_grams: index out of range");
      ++starts[input + 2];
    }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Use> uses(starts.back());
  for (Index t = 0; t < sources.rows; ++t)
    for (Index s = 0, size = count_sources(sources, t); s < size; ++s)
      uses[starts[sources(t, s) + 1]++] = {Code(t), std::uint16_t(s), std::uint16_t(size)};

  parallel_for_with<ProductRow>(a.rows, 16, [&](Index begin, Index end, ProductRow& row) {
    for (Index input = begin; input < end; ++input) {
      if (starts[input] == starts[input + 1]) continue;
      const float* sums = row.compute(a, input, b, Code(input));
      for (Index u = starts[input]; u < starts[input + 1]; ++u) {
        const auto [target, slot, size] = uses[u];
        if (u + 2 < Index(uses.size())) {
          const Use next = uses[u + 2];
          __builtin_prefetch(sources.row(next.target) + next.slot);
          __builtin_prefetch(grams.row(next.target) + packed_row(next.slot, next.size), 1);
        }
        const Code* others = sources.row(target) + slot;
        float* out = grams.row(target) + packed_row(slot, size);
        for (Index s = 0; s < size - slot; ++s) out[s] = sums[others[s]];
      }
      poll_interrupt();
    }
  });
}

// weights[t] = (grams[t] + diag(ridges[sources[t]]))⁻¹ products[t], and 0 past the last source.
inline void local_solves(Dense<const float> grams, Dense<const Code> sources,
                         Dense<const float> products, Span<const float> ridges,
                         Dense<float> weights) {
  require(grams.rows == sources.rows && grams.cols == packed_row(sources.cols, sources.cols) &&
              products.rows == sources.rows && products.cols == sources.cols &&
              weights.rows == sources.rows && weights.cols == sources.cols,
          "local_solves: shapes do not match");
  parallel_for_with<NormalEquations>(
      sources.rows, 16, [&](Index begin, Index end, NormalEquations& equations) {
        for (Index t = begin; t < end; ++t) {
          const Index size = count_sources(sources, t);
          std::fill_n(weights.row(t), weights.cols, 0.0f);
          if (!size) continue;
          equations.reset(size);
          for (Index s = 0; s < size; ++s) {
            const Code input = sources(t, s);
            require(input >= 0 && input < ridges.size, "local_solves: index out of range");
            std::copy_n(grams.row(t) + packed_row(s, size), size - s, equations.row(s) + s);
            equations.diagonal(s) += ridges[input];
          }
          std::copy_n(products.row(t), size, equations.right());
          equations.solve(weights.row(t));
        }
      });
}

}  // namespace lrcore
