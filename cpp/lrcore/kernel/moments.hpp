// What a default bandwidth needs to know about the rows.
#pragma once

#include "lrcore/kernel/tiles.hpp"

namespace lrcore {

// Adds to the two rows of `sums`, per column, Σ (x − origin) and Σ (x − origin)².
template <class T>
void add_moments(Rows<T> rows, Span<const double> origin, Dense<double> sums) {
  const Index size = shape_of(rows).first, width = shape_of(rows).second;
  require(origin.size == width && sums.rows == 2 && sums.cols == width && sums.stride == width,
          "add_moments: shapes do not match");
  const auto add = [&](double* total, Index j, double value, double times) {
    total[j] += times * (value - origin[j]);
    total[width + j] += times * (value - origin[j]) * (value - origin[j]);
  };
  if (const auto* dense = std::get_if<0>(&rows))
    return parallel_sum_with<char>(size, rows_for_work(width), {sums.data, 2 * width},
                                   [&](Index begin, Index end, double* total, char&) {
                                     for (Index i = begin; i < end; ++i)
                                       for (Index j = 0; j < width; ++j)
                                         add(total, j, (*dense)(i, j), 1);
                                   });
  const Csr<T>& sparse = std::get<1>(rows);
  std::vector<Code> zeros(width, Code(size));
  for (Index e = 0; e < sparse.entries(); ++e) {
    add(sums.data, sparse.indices[e], sparse.values[e], 1);
    --zeros[sparse.indices[e]];
  }
  for (Index j = 0; j < width; ++j) add(sums.data, j, 0, zeros[j]);
}

}  // namespace lrcore
