// Products and inverses of matrices that fit the second-level cache. At a few hundred rows, BLAS
// spends longer on copies and on its triangles' unblocked corners than on the products.
#pragma once

#include <cmath>

#include "lrcore/core/simd.hpp"

namespace lrcore::small {

inline constexpr int tile_height = register_bytes == 64 ? 8 : 4, tile_packs = 2;

// Sizes here are multiples of this, and so of `tile_height`.
template <class T>
inline constexpr Index tile_width = tile_packs * lanes<T>;

// Rows are a register longer than `cols`: at a power of two they would share their cache sets.
template <class T>
Dense<T> padded(Buffer<T>& buffer, Index rows, Index cols) {
  return scratch(buffer, rows, cols + lanes<T>).col_range(0, cols);
}

// Calls take(i, j, register) for the tile of aᵀ b at (top, left), summed over rows [begin, end).
template <class T, class Take>
[[gnu::always_inline]] inline void cross_tile(Dense<T> a, Dense<T> b, Index top, Index left,
                                              Index begin, Index end, Take&& take) {
  Pack<T> sums[tile_height][tile_packs] = {};
  for (Index k = begin; k < end; ++k)
    unroll<tile_height>([&](int r) {
      const Pack<T> value = broadcast(a(k, top + r));
      unroll<tile_packs>([&](int p) { sums[r][p] += value * load(&b(k, left + p * lanes<T>)); });
    });
  unroll<tile_height>([&](int r) {
    unroll<tile_packs>([&](int p) { take(top + r, left + p * lanes<T>, sums[r][p]); });
  });
}

// The lower triangle of out = aᵀ b. With `lower`, a is lower triangular.
template <class T>
void lower_cross(Dense<T> a, Dense<T> b, bool lower, Dense<T> out) {
  for (Index left = 0; left < out.cols; left += tile_width<T>)
    for (Index top = left; top < out.rows; top += tile_height)
      cross_tile(a, b, top, left, lower ? top : 0, a.rows,
                 [out](Index i, Index j, Pack<T> sum) { store(&out(i, j), sum); });
}

template <class T>
void mirror(Dense<T> matrix) {
  for (Index j = 0; j < matrix.rows; ++j)
    for (Index i = j + 1; i < matrix.rows; ++i) matrix(j, i) = matrix(i, j);
}

// Overwrites the upper triangle of `matrix` = L Lᵀ with Lᵀ, and fills `inverse` with L⁻¹, by the
// same row operations on the identity. False unless it was positive definite.
template <class T>
bool invert_factor(Dense<T> matrix, Dense<T> inverse) {
  const Index size = matrix.rows;
  fill(inverse, 0);
  for (Index top = 0; top < size; top += tile_height) {
    const Index corner = top - top % tile_width<T>;
    for (Index left = corner; left < size; left += tile_width<T>)
      cross_tile(matrix, matrix, top, left, 0, top, [matrix](Index i, Index j, Pack<T> sum) {
        store(&matrix(i, j), load(&matrix(i, j)) - sum);
      });
    for (Index left = 0; left <= corner; left += tile_width<T>)
      cross_tile(matrix, inverse, top, left, left, top,
                 [inverse](Index i, Index j, Pack<T> sum) { store(&inverse(i, j), -sum); });
    for (Index i = top; i < top + tile_height; ++i) {
      T pivot = matrix(i, i);
      for (Index k = top; k < i; ++k) pivot -= matrix(k, i) * matrix(k, i);
      if (!(pivot > 0)) return false;
      const auto eliminate = [=, scale = 1 / std::sqrt(pivot)](Dense<T> part) {
        for (Index j = 0; j < part.cols; j += lanes<T>) {
          Pack<T> rest = load(&part(i, j));
          for (Index k = top; k < i; ++k) rest -= matrix(k, i) * load(&part(k, j));
          store(&part(i, j), rest * scale);
        }
      };
      inverse(i, i) = 1;
      eliminate(matrix.col_range(corner, size));
      eliminate(inverse.col_range(0, corner + tile_width<T>));
      // Whole registers reach left of the diagonal, where values would grow from row to row.
      std::fill(&matrix(i, corner), &matrix(i, i), T(0));
    }
  }
  return true;
}

}  // namespace lrcore::small
