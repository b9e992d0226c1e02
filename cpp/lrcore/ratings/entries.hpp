// Single passes over the entries of a ratings matrix.
#pragma once

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/random.hpp"

namespace lrcore {

// out[i] = the sum, and the sum of squares, of ratings[i, j] − offsets[j] over row i's entries.
inline void residual_sums(Csr<float> ratings, Span<const double> offsets, Dense<double> out) {
  require(offsets.size == ratings.cols && out.rows == ratings.rows && out.cols == 2,
          "residual_sums: shapes do not match");
  parallel_for(ratings.rows, rows_for_work(ratings, 8), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      double sums[2] = {}, squares[2] = {};
      const auto add = [&](int chain, Index e) {
        const double residual = ratings.values[e] - offsets[ratings.indices[e]];
        sums[chain] += residual;
        squares[chain] += residual * residual;
      };
      Index e = ratings.begin(i);
      for (; e + 1 < ratings.end(i); e += 2) add(0, e), add(1, e + 1);
      if (e < ratings.end(i)) add(0, e);
      out(i, 0) = sums[0] + sums[1];
      out(i, 1) = squares[0] + squares[1];
    }
  });
}

// A uniform draw from [0, 1) for each entry, from its row's own stream.
inline void draw_entries(Pattern pattern, Index first_row, std::uint64_t seed, Span<float> out) {
  require(out.size == pattern.entries(), "draw_entries: shapes do not match");
  parallel_for(pattern.rows, rows_for_work(pattern, 8), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      Random random(seed, first_row + i);
      for (Index e = pattern.begin(i); e < pattern.end(i); ++e)
        out[e] = float(Code(random.bits() >> 40)) * 0x1p-24f;
    }
  });
}

}  // namespace lrcore
