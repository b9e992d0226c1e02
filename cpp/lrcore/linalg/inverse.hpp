// The inverse of a positive definite matrix by the block sweep operator: n³ flops, nearly all in
// independent tile products.
#pragma once

#include "lrcore/linalg/products.hpp"

namespace lrcore {

// tall ← tall · lowerᵀ, at half the work of a full product.
inline void multiply_by_triangle(Dense<float> tall, Dense<const float> lower) {
  require(lower.rows == tall.cols && lower.cols == tall.cols,
          "multiply_by_triangle: shapes do not match");
  parallel_for(tall.rows, 512, [&](Index begin, Index end) {
    blas::trmm(tall.row_range(begin, end), lower, blas::transposed);
  });
}

// Reads the lower triangle, and overwrites the whole. False unless it was positive definite.
template <class T>
bool invert_definite(Dense<T> matrix) {
  require(matrix.rows == matrix.cols, "invert_definite: the matrix must be square");
  const Index n = matrix.rows, block = n > 2048 ? 256 : 128, tile = 2 * block;
  const Index tiles = ceil_div(n, tile);
  Buffer<T> panel_buffer, pivot_buffer;
  for (Index left = 0; left < n; left += block) {
    const Index right = std::min(n, left + block), width = right - left;
    const Dense<T> panel = scratch(panel_buffer, n, width);
    const Dense<T> pivot = scratch(pivot_buffer, width, width);
    // Visits the stored entries of columns [left, right) for rows outside the pivot block.
    const auto for_each_entry = [&](Index begin, Index end, auto&& visit) {
      for (Index first = begin; begin < left && first < end; first += 16)
        for (Index j = 0; j < width; ++j)
          for (Index i = first; i < first + 16; ++i) visit(panel(i, j), matrix(left + j, i));
      for (Index i = std::max(begin, right); i < end; ++i)
        for (Index j = 0; j < width; ++j) visit(panel(i, j), matrix(i, left + j));
    };
    for (Index i = 0; i < width; ++i) std::copy_n(&matrix(left + i, left), i + 1, pivot.row(i));
    if (!blas::potrf(pivot)) return false;

    // With the pivot block L Lᵀ and its columns C: panel = C L⁻ᵀ, and the rest loses panel panelᵀ.
    parallel_for(n, block, [&](Index begin, Index end) {
      for_each_entry(begin, end, [](T& copy, T& stored) { copy = stored; });
      if (begin == left) return fill(panel.row_range(begin, end), 0);
      blas::trsm(panel.row_range(begin, end), pivot, blas::transposed);
    });
    parallel_for(tiles * tiles, 1, [&](Index index, Index) {
      const Index i = (tiles - 1 - index / tiles) * tile, j = index % tiles * tile;
      if (j > i) return;
      const Index i_end = std::min(n, i + tile), j_end = std::min(n, j + tile);
      const Dense<T> part = matrix.row_range(i, i_end).col_range(j, j_end);
      if (i == j) return blas::syrk(panel.row_range(i, i_end), blas::plain, part, -1, 1);
      blas::gemm(panel.row_range(i, i_end), blas::plain, panel.row_range(j, j_end),
                 blas::transposed, part, -1, 1);
    });
    // The columns become C (L Lᵀ)⁻¹, and the pivot block −(L Lᵀ)⁻¹.
    parallel_for(n, block, [&](Index begin, Index end) {
      const Dense<T> part = panel.row_range(begin, end);
      if (begin == left)
        for (Index i = 0; i < width; ++i) part(i, i) = 1;
      blas::trsm(part, pivot, blas::plain);
      for_each_entry(begin, end, [](T& copy, T& stored) { stored = copy; });
      if (begin == left)
        blas::syrk(part, blas::transposed, matrix.row_range(left, right).col_range(left, right),
                   -1);
    });
  }
  parallel_for(n, 256, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i)
      for (Index j = 0; j <= i; ++j) matrix(i, j) = -matrix(i, j);
  });
  mirror_lower(matrix);
  return true;
}

}  // namespace lrcore
