// Ridge regressions in which each target has a few inputs of its own.
//
// A matrix of `sources` has a row per target, which lists its inputs in ascending order, then −1.
#pragma once

#include <bit>
#include <numeric>

#include "lrcore/core/parallel.hpp"
#include "lrcore/linalg/product_row.hpp"
#include "lrcore/linalg/ranks.hpp"
#include "lrcore/ratings/normal_equations.hpp"

namespace lrcore {

// Picks the entries with the largest positive value · scales[column]. Ties go to the lower column.
// The least of them is found by bisection, since counting takes whole registers.
class StrongestEntries {
 public:
  void pick(const Code* columns, const float* values, Index size, Span<const float> scales,
            Code skipped, Span<Code> sources, float* products) {
    // Positive floats order as their bits do.
    strengths_.resize(size), kept_.resize(size + 1), ranked_.resize(size);
    Code* const strengths = strengths_.data();
    for (Index e = 0; e < size; ++e)
      strengths[e] =
          columns[e] == skipped ? 0 : std::bit_cast<Code>(values[e] * scales[columns[e]]);
    Code low = 1, high = std::numeric_limits<Code>::max(), over_high = 0;
    while (high - low > 1) {
      const Code middle = low + (high - low) / 2;
      Code found = 0;
      for (Index e = 0; e < size; ++e) found += strengths[e] >= middle;
      if (found > sources.size) {
        low = middle;
      } else {
        high = middle, over_high = found;
        if (found == sources.size) low = middle;
      }
    }
    Index count = 0;
    for (Index e = 0; e < size; ++e) {
      kept_[count] = Code(e);
      count += strengths[e] >= low;
    }
    const Code* ranks = ranks_.of(count, [&](Index at) { return columns[kept_[at]]; });
    for (Index at = 0; at < count; ++at) ranked_[ranks[at]] = kept_[at];
    Index taken = 0, ties = sources.size - over_high;
    for (Index at = 0; at < count && taken < sources.size; ++at) {
      const Code e = ranked_[at];
      sources[taken] = columns[e], products[taken] = values[e];
      const bool is_tie = strengths[e] < high;
      ties -= is_tie, taken += !is_tie | (ties >= 0);
    }
    std::fill(sources.begin() + taken, sources.end(), -1);
    std::fill(products + taken, products + sources.size, 0.0f);
  }

 private:
  Ranks ranks_;
  std::vector<Code> strengths_, kept_, ranked_;
};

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
    StrongestEntries strongest;
  };
  parallel_for_with<Workspace>(a.rows, 16, [&](Index begin, Index end, Workspace& work) {
    for (Index t = begin; t < end; ++t) {
      work.row.compute(a, t, b);
      const auto [columns, sums, size] = work.row.drain();
      work.strongest.pick(columns, sums, size, scales, skipped[t], {sources.row(t), sources.cols},
                          products.row(t));
      poll_interrupt();
    }
  });
}

// The same for the rows `targets` of a whole Gram matrix, each without its own column.
inline void strongest_of_gram(Dense<const float> gram, Span<const float> scales,
                              Span<const Code> targets, Dense<Code> sources,
                              Dense<float> products) {
  require(gram.rows == gram.cols && scales.size == gram.cols && sources.rows == targets.size &&
              products.rows == targets.size && products.cols == sources.cols,
          "strongest_of_gram: shapes do not match");
  std::vector<Code> columns(gram.cols);
  std::iota(columns.begin(), columns.end(), 0);
  parallel_for_with<StrongestEntries>(targets.size, 16, [&](Index begin, Index end, auto& work) {
    for (Index t = begin; t < end; ++t) {
      require(targets[t] >= 0 && targets[t] < gram.rows, "strongest_of_gram: index out of range");
      work.pick(columns.data(), gram.row(targets[t]), gram.cols, scales, targets[t],
                {sources.row(t), sources.cols}, products.row(t));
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

  constexpr Index ahead = 6, line = 64 / sizeof(float);
  parallel_for_with<ProductRow>(a.rows, 16, [&](Index begin, Index end, ProductRow& row) {
    for (Index input = begin; input < end; ++input) {
      if (starts[input] == starts[input + 1]) continue;
      const float* sums = row.compute(a, input, b, Code(input));
      for (Index u = starts[input]; u < starts[input + 1]; ++u) {
        const auto [target, slot, size] = uses[u];
        if (u + ahead < Index(uses.size())) {
          const Use next = uses[u + ahead];
          for (Index s = 0; s < next.size - next.slot + line; s += line) {
            const Index at = std::min<Index>(s, next.size - next.slot - 1);
            __builtin_prefetch(sources.row(next.target) + next.slot + at);
            __builtin_prefetch(grams.row(next.target) + packed_row(next.slot, next.size) + at, 1);
          }
        }
        const Code* others = sources.row(target) + slot;
        float* out = grams.row(target) + packed_row(slot, size);
        for (Index s = 0; s < size - slot; ++s) out[s] = sums[others[s]];
      }
      poll_interrupt();
    }
  });
}

// weights[t] = (G + diag(ridges[sources[t]]))⁻¹ products[t], and 0 past the last source.
// copy_row(t, s, size, out) gives row s of the upper triangle of that target's Gram matrix G.
template <class CopyRow>
void solve_targets(Dense<const Code> sources, Dense<const float> products, Span<const float> ridges,
                   Dense<float> weights, CopyRow&& copy_row) {
  require(products.rows == sources.rows && products.cols == sources.cols &&
              weights.rows == sources.rows && weights.cols == sources.cols,
          "local solves: shapes do not match");
  parallel_for_with<NormalEquations>(
      sources.rows, 16, [&](Index begin, Index end, NormalEquations& equations) {
        for (Index t = begin; t < end; ++t) {
          const Index size = count_sources(sources, t);
          std::fill_n(weights.row(t), weights.cols, 0.0f);
          if (!size) continue;
          for (const Code input : Span<const Code>{sources.row(t), size})
            require(input >= 0 && input < ridges.size, "local solves: index out of range");
          equations.reset(size);
          for (Index s = 0; s < size; ++s) {
            copy_row(t, s, size, equations.row(s) + s);
            equations.diagonal(s) += ridges[sources(t, s)];
          }
          std::copy_n(products.row(t), size, equations.right());
          equations.solve(weights.row(t));
        }
      });
}

// With the targets' Gram matrices from `local_grams`.
inline void local_solves(Dense<const float> grams, Dense<const Code> sources,
                         Dense<const float> products, Span<const float> ridges,
                         Dense<float> weights) {
  require(grams.rows == sources.rows && grams.cols == packed_row(sources.cols, sources.cols),
          "local_solves: shapes do not match");
  solve_targets(sources, products, ridges, weights, [&](Index t, Index s, Index size, float* out) {
    std::copy_n(grams.row(t) + packed_row(s, size), size - s, out);
  });
}

// With the whole Gram matrix of the inputs.
inline void solves_within_gram(Dense<const float> gram, Dense<const Code> sources,
                               Dense<const float> products, Span<const float> ridges,
                               Dense<float> weights) {
  require(gram.rows == ridges.size && gram.cols == ridges.size,
          "solves_within_gram: shapes do not match");
  solve_targets(sources, products, ridges, weights, [&](Index t, Index s, Index size, float* out) {
    const Code* const inputs = sources.row(t);
    const float *row = gram.row(inputs[s]), *later = gram.row(inputs[std::min(s + 2, size - 1)]);
    for (Index r = s; r < size; ++r) {
      __builtin_prefetch(later + inputs[r]);
      *out++ = row[inputs[r]];
    }
  });
}

}  // namespace lrcore
