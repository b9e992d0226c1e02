// Dense products over fixed tiles: BLAS runs on one thread inside each.
#pragma once

#include "lrcore/core/blas.hpp"
#include "lrcore/core/parallel.hpp"

namespace lrcore {

// out = scale · a · b + keep · out, with bᵀ in place of b if `transpose_b`.
template <class T>
void multiply(Dense<const T> a, Dense<const T> b, bool transpose_b, T scale, T keep, Dense<T> out) {
  require(a.rows == out.rows && a.cols == (transpose_b ? b.cols : b.rows) &&
              out.cols == (transpose_b ? b.rows : b.cols),
          "multiply: shapes do not match");
  constexpr Index tile_cols = 1024;
  const Index work_per_row = a.cols * std::min(out.cols, tile_cols);
  const Index most_rows = std::max<Index>(rows_for_work(work_per_row, 1 << 21), 512);
  // Eight tiles, where rows are few but costly, give every thread something to do.
  const Index fewest_rows = std::max<Index>(rows_for_work(work_per_row, 1 << 21), 64);
  const Index tile_rows = std::clamp(round_up(ceil_div(out.rows, 8), 8), fewest_rows, most_rows);
  const Index across = ceil_div(out.cols, tile_cols);
  parallel_for(ceil_div(out.rows, tile_rows) * across, 1, [&](Index tile, Index) {
    const Index top = tile / across * tile_rows, bottom = std::min(out.rows, top + tile_rows);
    const Index left = tile % across * tile_cols, right = std::min(out.cols, left + tile_cols);
    blas::gemm(a.row_range(top, bottom), blas::plain,
               transpose_b ? b.row_range(left, right) : b.col_range(left, right),
               transpose_b ? blas::transposed : blas::plain,
               out.row_range(top, bottom).col_range(left, right), scale, keep);
  });
}

// total += aᵀ b for one tile of rows, rounded to T once; only the lower triangle if a is b.
template <class T>
void add_cross_product(Dense<const T> a, Dense<const T> b, Dense<double> total, Buffer<T>& buffer) {
  const bool symmetric = a.data == b.data && a.cols == b.cols && a.stride == b.stride;
  const Dense<T> product = scratch(buffer, a.cols, b.cols);
  if (symmetric) {
    blas::syrk(a, blas::transposed, product);
  } else {
    blas::gemm(a, blas::transposed, b, blas::plain, product);
  }
  for (Index i = 0; i < a.cols; ++i)
    for (Index j = 0, end = symmetric ? i + 1 : b.cols; j < end; ++j) total(i, j) += product(i, j);
}

template <class T>
void mirror_lower(Dense<T> matrix) {
  constexpr Index tile = 64;
  parallel_for(matrix.rows, matrix.rows > 512 ? tile : matrix.rows, [&](Index begin, Index end) {
    for (Index j = begin; j < matrix.cols; ++j)
      for (Index i = begin; i < std::min(end, j); ++i) matrix(i, j) = matrix(j, i);
  });
}

// out = aᵀ b, summed over tiles of rows in float64. Takes half the time when a is b.
template <class T>
void cross_product(Dense<const T> a, Dense<const T> b, Dense<double> out) {
  require(a.rows == b.rows && out.rows == a.cols && out.cols == b.cols && out.stride == out.cols,
          "cross_product: shapes do not match");
  const bool symmetric = a.data == b.data && a.cols == b.cols && a.stride == b.stride;
  constexpr Index tile_rows = 1024, panel = 512;
  fill(out, 0.0);
  if (a.cols <= 2 * panel && b.cols <= 2 * panel) {
    // Few rows still make two tiles, unless the whole product is tiny.
    const Index fewest = std::min(rows_for_work(a.cols * b.cols, 1 << 20), tile_rows);
    const Index tile = std::clamp(ceil_div(a.rows, 2), fewest, tile_rows);
    // A large result takes several tiles at a time, so that few partial sums are needed.
    const Index group = tile * std::clamp<Index>(a.rows / (8 * tile), 1, 1 + out.rows / 128);
    parallel_sum_with<Buffer<T>>(a.rows, group, {out.data, out.rows * out.cols},
                                 [&](Index begin, Index end, double* sum, Buffer<T>& buffer) {
                                   for (Index top = begin; top < end; top += tile) {
                                     const Index bottom = std::min(end, top + tile);
                                     add_cross_product(a.row_range(top, bottom),
                                                       b.row_range(top, bottom),
                                                       {sum, out.rows, out.cols, out.cols}, buffer);
                                   }
                                 });
  } else {
    // A large result is split among the threads, and needs no partial sums.
    const Index across = ceil_div(b.cols, panel);
    for (Index top = 0; top < a.rows; top += tile_rows) {
      const Index bottom = std::min(a.rows, top + tile_rows);
      parallel_for_with<Buffer<T>>(
          ceil_div(a.cols, panel) * across, 1, [&](Index block, Index, Buffer<T>& buffer) {
            const Index i = block / across * panel, i_end = std::min(a.cols, i + panel);
            const Index j = block % across * panel, j_end = std::min(b.cols, j + panel);
            if (symmetric && j > i) return;
            add_cross_product(a.row_range(top, bottom).col_range(i, i_end),
                              b.row_range(top, bottom).col_range(j, j_end),
                              out.row_range(i, i_end).col_range(j, j_end), buffer);
          });
    }
  }
  if (symmetric) mirror_lower(out);
}

}  // namespace lrcore
