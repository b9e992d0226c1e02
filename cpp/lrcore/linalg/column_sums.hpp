// Each column's sum and sum of squares in one pass: rows 0 and 1 of `out`, in float64.
#pragma once

#include "lrcore/core/parallel.hpp"

namespace lrcore {

// Of matrix − origin; an origin near the rows keeps the variance from cancelling.
template <class T>
void column_sums(Dense<const T> matrix, Span<const double> origin, Dense<double> out) {
  const Index cols = matrix.cols;
  require(origin.size == cols && out.rows == 2 && out.cols == cols && out.stride == cols,
          "column_sums: shapes do not match");
  fill(out, 0.0);
  const Index tile = std::max<Index>(rows_for_work(cols), 64);
  parallel_sum_with<char>(matrix.rows, tile, {out.data, 2 * cols},
                          [&](Index begin, Index end, double* sums, char&) {
                            const auto add = [&]<int Rows>(Index first) {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
                              for (Index j = 0; j < cols; ++j) {
                                double sum = 0, squares = 0;
                                for (int r = 0; r < Rows; ++r) {
                                  const double value = matrix(first + r, j) - origin[j];
                                  sum += value;
                                  squares += value * value;
                                }
                                sums[j] += sum;
                                sums[cols + j] += squares;
                              }
                            };
                            Index i = begin;
                            for (; i + 4 <= end; i += 4) add.template operator()<4>(i);
                            for (; i < end; ++i) add.template operator()<1>(i);
                          });
}

template <class T>
void sparse_column_sums(Csr<T> matrix, Dense<double> out) {
  const Index cols = matrix.cols;
  require(out.rows == 2 && out.cols == cols && out.stride == cols,
          "sparse_column_sums: shapes do not match");
  fill(out, 0.0);
  const Index tile = std::clamp<Index>(8 * cols, 1 << 18, 1 << 22);
  parallel_sum_with<char>(matrix.entries(), tile, {out.data, 2 * cols},
                          [&](Index begin, Index end, double* sums, char&) {
                            for (Index e = begin; e < end; ++e) {
                              const double value = matrix.values[e];
                              sums[matrix.indices[e]] += value;
                              sums[cols + matrix.indices[e]] += value * value;
                            }
                          });
}

}  // namespace lrcore
