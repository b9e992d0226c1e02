// What an iteration of kernel ridge regression needs: products with the kernel matrix, and solves
// with the landmarks' own block. Several vectors are the rows of one matrix.
#pragma once

#include <optional>

#include "lrcore/core/blas.hpp"
#include "lrcore/kernel/tiles.hpp"

namespace lrcore {

// Products of a few vectors with a wide matrix, which BLAS would spend most of its time copying.
// A step keeps the sums of this many vectors, by this many rows or registers, in registers.
inline constexpr int vectors_per_step = 4, sums_per_vector = 3;
// So many of the matrix's rows are read side by side, and stay in the second-level cache.
inline constexpr Index rows_in_cache = 16;

// out += scale · vectors · matrixᵀ
template <class T>
void add_row_dots(blas::Input<T> vectors, blas::Input<T> matrix, T scale, Dense<T> out) {
  const Index whole = matrix.cols - matrix.cols % lanes<T>;
  for (Index top = 0; top < matrix.rows; top += sums_per_vector) {
    const T* rows[sums_per_vector];
    unroll<sums_per_vector>(
        [&](int r) { rows[r] = matrix.row(std::min(top + r, matrix.rows - 1)); });
    for (Index first = 0; first < vectors.rows; first += vectors_per_step)
      with_constant<vectors_per_step>(vectors.rows - first, [&](auto count) {
        Pack<T> sums[count][sums_per_vector] = {};
        for (Index j = 0; j < whole; j += lanes<T>)
          unroll<count>([&](int v) {
            const Pack<T> values = load(&vectors(first + v, j));
            unroll<sums_per_vector>([&](int r) { sums[v][r] += values * load(rows[r] + j); });
          });
        unroll<count>([&](int v) {
          unroll<sums_per_vector>([&](int r) {
            const T rest =
                dot(vectors.row(first + v) + whole, rows[r] + whole, matrix.cols - whole);
            if (top + r < matrix.rows)
              out(first + v, top + r) += scale * (sum_lanes(sums[v][r]) + rest);
          });
        });
      });
  }
}

// out += scale · vectors · matrix
template <class T>
void add_row_sums(blas::Input<T> vectors, blas::Input<T> matrix, T scale, Dense<T> out) {
  constexpr Index step = sums_per_vector * lanes<T>;
  const Index whole = matrix.cols - matrix.cols % step;
  for (Index top = 0; top < matrix.rows; top += rows_in_cache) {
    const Index end = std::min(matrix.rows, top + rows_in_cache);
    for (Index first = 0; first < vectors.rows; first += vectors_per_step)
      with_constant<vectors_per_step>(vectors.rows - first, [&](auto count) {
        for (Index j = 0; j < whole; j += step) {
          Pack<T> sums[count][sums_per_vector] = {};
          for (Index i = top; i < end; ++i)
            unroll<count>([&](int v) {
              const Pack<T> value = broadcast(vectors(first + v, i));
              unroll<sums_per_vector>(
                  [&](int p) { sums[v][p] += value * load(&matrix(i, j + p * lanes<T>)); });
            });
          unroll<count>([&](int v) {
            unroll<sums_per_vector>([&](int p) {
              T* target = &out(first + v, j + p * lanes<T>);
              store(target, load(target) + scale * sums[v][p]);
            });
          });
        }
      });
    for (Index i = top; i < end; ++i)
      for (Index v = 0; v < vectors.rows; ++v)
        add_scaled(out.row(v) + whole, scale * vectors(v, i), matrix.row(i) + whole,
                   matrix.cols - whole);
  }
}

template <class T>
struct MisfitWorkspace {
  KernelTile<T> kernel;
  Buffer<T> misfits, sums;
};

// Row v of `out` becomes Kᵀ W (K c − y), for row v of `coefficients` and column v of `targets`
// (zero if there are none). Each tile of K is used twice while it is in cache.
template <class T>
void misfit_gradient(Rows<T> rows, Landmarks<T> landmarks, Dense<const T> coefficients,
                     std::optional<Dense<const T>> targets, Span<const T> weights,
                     Dense<double> out) {
  landmarks.check(rows);
  const Index size = shape_of(rows).first, count = landmarks.count(), vectors = out.rows;
  require(coefficients.rows == vectors && coefficients.cols == count && out.cols == count &&
              out.stride == count && weights.size == size &&
              (!targets || (targets->rows == size && targets->cols == vectors)),
          "misfit_gradient: shapes do not match");
  fill(out, 0);
  // The rows of a task are summed in T, and the tasks in float64.
  parallel_sum_with<MisfitWorkspace<T>>(
      size, 128, {out.data, vectors * count},
      [&](Index begin, Index end, double* total, MisfitWorkspace<T>& work) {
        [[maybe_unused]] const FlushDenormals flush;
        const Dense<T> sums = scratch(work.sums, vectors, count);
        fill(sums, 0);
        for (Index top = begin; top < end; top += rows_in_cache) {
          const Dense<T> K =
              work.kernel.compute(rows, top, std::min(end, top + rows_in_cache), landmarks);
          const Dense<T> misfits = scratch(work.misfits, vectors, K.rows);
          fill(misfits, 0);
          add_row_dots(coefficients, K, T(1), misfits);
          for (Index v = 0; v < vectors; ++v)
            for (Index i = 0; i < K.rows; ++i)
              misfits(v, i) =
                  weights[top + i] * (misfits(v, i) - (targets ? (*targets)(top + i, v) : 0));
          add_row_sums(misfits, K, T(1), sums);
        }
        for (Index e = 0; e < vectors * count; ++e) total[e] += sums.data[e];
      });
}

// A square matrix in square blocks, of which the last may be smaller.
template <class T>
struct SquareBlocks {
  static constexpr Index width = 384;
  Dense<T> matrix;

  Index count() const { return ceil_div(matrix.rows, width); }
  template <class U>
  Dense<U> columns(Dense<U> of, Index j) const {
    return of.col_range(j * width, std::min(matrix.rows, (j + 1) * width));
  }
  Dense<T> operator()(Index i, Index j) const {
    return columns(matrix.row_range(i * width, std::min(matrix.rows, (i + 1) * width)), j);
  }
};

// LAPACK's potrf, but threaded and open to interrupts: overwrites the lower triangle with its
// Cholesky factor, or returns false.
template <class T>
bool threaded_cholesky(Dense<T> matrix) {
  require(matrix.rows == matrix.cols, "threaded_cholesky: the matrix must be square");
  const SquareBlocks<T> block{matrix};
  for (Index j = 0; j < block.count(); ++j) {
    if (!blas::potrf(block(j, j))) return false;
    const Index below = block.count() - j - 1;
    parallel_for(below, 1, [&](Index task, Index) {
      [[maybe_unused]] const FlushDenormals flush;
      blas::trsm(block(j + 1 + task, j), block(j, j), blas::transposed);
    });
    // The longest rows of blocks go first.
    parallel_for(below, 1, [&](Index task, Index) {
      [[maybe_unused]] const FlushDenormals flush;
      const Index i = block.count() - 1 - task, first = (j + 1) * block.width;
      const Index top = i * block.width, height = block(i, j).rows;
      if (top > first)
        blas::gemm(block(i, j), blas::plain, block.columns(matrix.row_range(first, top), j),
                   blas::transposed, matrix.row_range(top, top + height).col_range(first, top), -1,
                   1);
      blas::syrk(block(i, j), blas::plain, block(i, i), -1, 1);
    });
  }
  return true;
}

// vectors ← vectors · (L Lᵀ)⁻¹, for the lower triangle L of `factor`.
template <class T>
void solve_with_cholesky(Dense<const T> factor, Dense<T> vectors) {
  require(factor.rows == factor.cols && vectors.cols == factor.rows,
          "solve_with_cholesky: shapes do not match");
  const SquareBlocks<const T> block{factor};
  const auto part = [&](Index j) { return block.columns(vectors, j); };
  for (Index j = 0; j < block.count(); ++j) {
    blas::trsm(part(j), block(j, j), blas::transposed);
    parallel_for(block.count() - j - 1, 1, [&](Index task, Index) {
      add_row_dots(part(j), block(j + 1 + task, j), T(-1), part(j + 1 + task));
    });
  }
  for (Index j = block.count() - 1; j >= 0; --j) {
    blas::trsm(part(j), block(j, j), blas::plain);
    parallel_for(j, 1, [&](Index i, Index) { add_row_sums(part(j), block(j, i), T(-1), part(i)); });
  }
}

}  // namespace lrcore
