// What an iteration of kernel ridge regression needs: products with the kernel matrix, and solves
// with the landmarks' own block. Several vectors are the rows of one matrix.
#pragma once

#include <optional>

#include "lrcore/core/blas.hpp"
#include "lrcore/graph/rounded_products.hpp"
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

// A lower triangle in square blocks, of which the last may be smaller. Strip i holds the rows of
// blocks i, up to the end of their diagonal block.
template <class T>
struct Strips {
  const std::vector<Dense<T>>& strips;
  Index width, size = 0;

  explicit Strips(const std::vector<Dense<T>>& given)
      : strips(given), width(given.empty() ? 0 : given[0].rows) {
    for (const Dense<T>& strip : strips) {
      require(size % std::max<Index>(width, 1) == 0 && 0 < strip.rows && strip.rows <= width &&
                  strip.cols == size + strip.rows,
              "the strips do not form a triangle");
      size = strip.cols;
    }
  }
  Index count() const { return Index(strips.size()); }
  template <class U>
  Dense<U> columns(Dense<U> of, Index j) const {
    return of.col_range(j * width, std::min(size, (j + 1) * width));
  }
  Dense<T> operator()(Index i, Index j) const { return columns(strips[i], j); }
};

// Subtracts the products of block column j from the blocks right of it, in 16-bit integers, if
// that moves no eigenvalue by more than about `slack`. Returns whether it did.
inline bool subtract_rounded(const Strips<float>& block, Index j, double slack) {
  const Index below = block.count() - j - 1;
  std::vector<Buffer<float>> halves(below);
  parallel_for(below, 1, [&](Index task, Index) {
    const Dense<float> rows = block(j + 1 + task, j);
    for (Index r = 0; r < rows.rows; ++r)
      halves[task].push_back(dot(rows.row(r), rows.row(r), rows.cols) / 2);
  });
  // A product is off by 1.3e-5 of its rows' lengths, and independent errors add up as squares.
  double sum = 0, largest = 0;
  for (const auto& part : halves)
    for (const double half : part) sum += 2 * half, largest = std::max(largest, 2 * half);
  if (register_bytes < 32 || !(2.6e-5 * std::sqrt(sum * largest) < slack)) return false;
  std::vector<RoundedRows> rounded(below);
  parallel_for(below, 1, [&](Index task, Index) {
    const Dense<float> rows = block(j + 1 + task, j);
    rounded[task] = RoundedRows(rows, {halves[task].data(), rows.rows});
  });
  parallel_for_with<Buffer<float>>(below, 1, [&](Index task, Index, Buffer<float>& buffer) {
    const Index i = below - 1 - task;
    for (Index k = 0; k <= i; ++k) {
      const Dense<float> target = block(j + 1 + i, j + 1 + k);
      const Dense<float> products =
          scratch(buffer, target.rows, round_up(target.cols, RoundedRows::panel));
      rounded[i].multiply(0, rounded[k], 0, products);
      for (Index r = 0; r < target.rows; ++r)
        add_scaled(target.row(r), -1.0f, products.row(r), target.cols);
    }
  });
  return true;
}

// LAPACK's potrf, but threaded and open to interrupts: overwrites the lower triangle with the
// Cholesky factor of a matrix within about `slack` of it, or returns false.
template <class T>
bool threaded_cholesky(std::vector<Dense<T>> strips, double slack) {
  const Strips<T> block(strips);
  for (Index j = 0; j < block.count(); ++j) {
    if (!blas::potrf(block(j, j))) return false;
    const Index below = block.count() - j - 1;
    parallel_for(below, 1, [&](Index task, Index) {
      [[maybe_unused]] const FlushDenormals flush;
      blas::trsm(block(j + 1 + task, j), block(j, j), blas::transposed);
    });
    if constexpr (std::is_same_v<T, float>)
      if (subtract_rounded(block, j, slack)) continue;
    // The longest strips go first.
    parallel_for(below, 1, [&](Index task, Index) {
      [[maybe_unused]] const FlushDenormals flush;
      const Index i = block.count() - 1 - task;
      for (Index k = j + 1; k < i; ++k)
        blas::gemm(block(i, j), blas::plain, block(k, j), blas::transposed, block(i, k), -1, 1);
      blas::syrk(block(i, j), blas::plain, block(i, i), -1, 1);
    });
  }
  return true;
}

// vectors ← vectors · (L Lᵀ)⁻¹, for the lower triangle L of `strips`.
template <class T>
void solve_with_cholesky(std::vector<Dense<const T>> strips, Dense<T> vectors) {
  const Strips<const T> block(strips);
  require(vectors.cols == block.size, "solve_with_cholesky: shapes do not match");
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
