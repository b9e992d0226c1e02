// The vector passes of conjugate gradients, for a block of right-hand sides at once.
#pragma once

#include "lrcore/core/parallel.hpp"

namespace lrcore {

template <class A, class B>
bool same_shape(Dense<A> a, Dense<B> b) {
  return a.rows == b.rows && a.cols == b.cols;
}

// out = the sum over rows of what add_row(i, sums) adds to one sum per column.
template <class T, class AddRow>
void sum_by_column(Index rows, Span<double> out, AddRow&& add_row) {
  std::fill(out.begin(), out.end(), 0.0);
  parallel_sum_with<Buffer<T>>(rows, rows_for_work(out.size, 1 << 16), out,
                               [&](Index begin, Index end, double* total, Buffer<T>& sums) {
                                 sums.assign(out.size, 0);
                                 for (Index i = begin; i < end; ++i) add_row(i, sums.data());
                                 for (Index c = 0; c < out.size; ++c) total[c] += sums[c];
                               });
}

template <class T>
void column_dots(Dense<const T> a, Dense<const T> b, Span<double> out) {
  require(same_shape(a, b) && out.size == a.cols, "column_dots: shapes do not match");
  sum_by_column<T>(a.rows, out, [&](Index i, T* __restrict sums) {
    for (Index c = 0; c < a.cols; ++c) sums[c] += a(i, c) * b(i, c);
  });
}

// residual −= steps · image; then out = each column's Σ_i residual² · preconditioner_i.
template <class T>
void cg_reduce(Dense<T> residual, Dense<const T> image, Span<const T> steps,
               Span<const T> preconditioner, Span<double> out) {
  require(same_shape(residual, image) && steps.size == image.cols && out.size == image.cols &&
              preconditioner.size == image.rows,
          "cg_reduce: shapes do not match");
  sum_by_column<T>(image.rows, out, [&](Index i, T* __restrict sums) {
    T* __restrict row = residual.row(i);
    const T weight = preconditioner[i];
    for (Index c = 0; c < image.cols; ++c) {
      row[c] -= steps[c] * image(i, c);
      sums[c] += weight * row[c] * row[c];
    }
  });
}

// solution += steps · direction; then direction = preconditioner · residual + keeps · direction.
template <class T>
void cg_advance(Dense<T> solution, Dense<T> direction, Dense<const T> residual, Span<const T> steps,
                Span<const T> keeps, Span<const T> preconditioner) {
  const Index cols = residual.cols;
  require(same_shape(solution, residual) && same_shape(direction, residual) && steps.size == cols &&
              keeps.size == cols && preconditioner.size == residual.rows,
          "cg_advance: shapes do not match");
  parallel_for(residual.rows, rows_for_work(cols, 1 << 16), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      T* __restrict x = solution.row(i);
      T* __restrict p = direction.row(i);
      const T weight = preconditioner[i];
      for (Index c = 0; c < cols; ++c) {
        x[c] += steps[c] * p[c];
        p[c] = weight * residual(i, c) + keeps[c] * p[c];
      }
    }
  });
}

}  // namespace lrcore
