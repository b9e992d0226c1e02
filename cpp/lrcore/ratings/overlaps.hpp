// How much the items of a list share their users.
#pragma once

#include "lrcore/core/parallel.hpp"

namespace lrcore {

// Adds to `totals` the squared length of each column of a · b, where the entries of `a` count as 1.
inline void add_column_squares(Pattern a, Csr<float> b, Span<double> totals) {
  require(a.cols == b.rows && b.cols == totals.size, "add_column_squares: shapes do not match");
  parallel_sum_with<std::vector<float>>(
      a.rows, 64, totals, [&](Index begin, Index end, double* sums, std::vector<float>& row) {
        for (Index i = begin; i < end; ++i) {
          row.assign(b.cols, 0);
          for (Index e = a.begin(i); e < a.end(i); ++e)
            for (Index f = b.begin(a.indices[e]), last = b.end(a.indices[e]); f < last; ++f)
              row[b.indices[f]] += b.values[f];
          for (Index j = 0; j < b.cols; ++j) sums[j] += row[j] * row[j];
        }
      });
}

}  // namespace lrcore
