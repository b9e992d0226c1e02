// The gradient of a Matérn fit's exact leave-one-out error, on small blocks of rows.
//
// With C = (K + ridge / weights)⁻¹ and A = C Y, row i's error is A_i / C_ii. The weighted mean of
// its square changes by ⟨G, dK⟩, where G = C diag(2 w |e|² / c) C − U Aᵀ − A Uᵀ, U = C (w e / c),
// and c is the diagonal of C. A block of s rows and d columns costs about s² (2 s + 3 d) flops.
#pragma once

#include "lrcore/core/blas.hpp"
#include "lrcore/core/parallel.hpp"
#include "lrcore/kernel/small_matrices.hpp"
#include "lrcore/kernel/tiles.hpp"

namespace lrcore {

template <class T>
class LeaveOneOut {
 public:
  // Fills the derivatives by the points, and by log(ridge) and the smoothness in `by_scalars`.
  void differentiate(Dense<const T> points, Dense<const T> targets, const double* weights,
                     double ridge, double smoothness, Dense<T> by_points, double* by_scalars) {
    // The matrices are padded to whole tiles, with rows that are far from all others.
    const Index size = points.rows, whole = round_up(size, small::tile_width<T>);
    const Dense<T> distances = small::padded(distances_, whole, whole);
    const Dense<T> G = small::padded(work_, whole, whole);
    const Matern<T> matern(smoothness);
    blas::syrk(points, blas::plain, distances.row_range(0, size), -2);
    norms_.assign(whole, 0);
    for (Index i = 0; i < size; ++i) norms_[i] = -distances(i, i) / 2;
    fill(G.row_range(size, whole), 0);
    for (Index i = 0; i < size; ++i)
      for (Index j = 0; j <= i; j += lanes<T>) {
        const Pack<T> lengths = load(&norms_[j]) + norms_[i];
        Pack<T> squared = load(&distances(i, j)) + lengths;
        // What the expansion leaves of a distance of zero would be magnified by the root.
        squared = squared > lengths * (8 * std::numeric_limits<T>::epsilon()) ? squared : Pack<T>{};
        store(&distances(i, j), root<T>(squared));
        Pack<T> values[] = {squared};
        matern(values);
        store(&G(i, j), values[0]);
      }
    for (Index i = 0; i < whole; ++i) G(i, i) = T(1 + (i < size ? ridge / weights[i] : 0));
    fill(by_points, 0);
    by_scalars[0] = by_scalars[1] = 0;
    if (!by_kernel(G, targets, weights)) return;

    // G becomes the Laplacian of the derivatives by the squared distances.
    degrees_.assign(whole, 0);
    Pack<T> by_smoothness{}, lane_numbers{};
    unroll<lanes<T>>([&](int lane) { lane_numbers[lane] = T(lane); });
    for (Index i = 0; i < size; ++i) {
      by_scalars[0] += G(i, i) * ridge / weights[i];
      Pack<T> degree{};
      for (Index j = 0; j < i; j += lanes<T>) {
        const auto counts = (lane_numbers < T(i - j)) & (load(&distances(i, j)) > T(1e-7));
        const Pack<T> r = counts ? load(&distances(i, j)) : broadcast(T(1));
        const Pack<T> pull =
            counts ? 2 * load(&G(i, j)) * decay<T>(r * T(-std::numbers::log2e)) : Pack<T>{};
        by_smoothness += pull * (smoothness < 1.5 ? r : r * r * T(1.0 / 3));
        const Pack<T> edge = pull * ((matern.a - 1) / r + matern.b * (2 - r) - matern.a);
        store(&G(i, j), -edge);
        store(&degrees_[j], load(&degrees_[j]) + edge);
        degree += edge;
      }
      degrees_[i] += sum_lanes(degree);
    }
    for (Index i = 0; i < size; ++i) G(i, i) = degrees_[i];
    const Dense<T> laplacian = G.row_range(0, size).col_range(0, size);
    small::mirror(laplacian);
    blas::gemm(laplacian, blas::plain, points, blas::plain, by_points);
    by_scalars[1] = sum_lanes(by_smoothness);
  }

 private:
  // Turns the lower triangle of C⁻¹ into that of G. False unless it was positive definite.
  bool by_kernel(Dense<T> matrix, Dense<const T> targets, const double* weights) {
    const Index size = targets.rows, whole = matrix.rows, width = targets.cols;
    // G is one product: of the rows of [C; −A; −U] with those of [diag(…) C; U; A].
    const Dense<T> left = small::padded(left_, whole + 2 * width, whole);
    const Dense<T> right = small::padded(right_, whole + 2 * width, whole);
    const Dense<T> C = left.row_range(0, whole), inverse = right.row_range(0, whole);
    small::mirror(matrix);
    if (!small::invert_factor(matrix, inverse)) return false;
    small::lower_cross(inverse, inverse, true, C);
    small::mirror(C);

    const Dense<T> U = right.row_range(whole, whole + width);
    const Dense<T> A = right.row_range(whole + width, right.rows);
    const Dense<T> pulls = scratch(pulls_, size, width);
    blas::gemm(targets, blas::transposed, C.row_range(0, size), blas::plain, A);
    fill(right.row_range(0, whole), 0);
    for (Index i = 0; i < size; ++i) {
      const T share = T(weights[i] / double(size)) / (C(i, i) * C(i, i));
      T squares = 0;
      for (Index t = 0; t < width; ++t) {
        pulls(i, t) = share * A(t, i);
        squares += A(t, i) * A(t, i);
      }
      add_scaled(right.row(i), 2 * share * squares / C(i, i), C.row(i), size);
    }
    blas::gemm(pulls, blas::transposed, C.row_range(0, size), blas::plain, U);
    for (Index t = 0; t < width; ++t)
      for (Index j = 0; j < whole; ++j) {
        left(whole + t, j) = -A(t, j);
        left(whole + width + t, j) = -U(t, j);
      }
    small::lower_cross(left, right, false, matrix);
    return true;
  }

  Buffer<T> distances_, work_, left_, right_, pulls_, norms_, degrees_;
};

// The rows are blocks of equal size, one for each row of `by_scalars`.
template <class T>
void leave_one_out_gradient(Dense<const T> points, Dense<const T> targets,
                            Span<const double> weights, double ridge, double smoothness,
                            Dense<T> by_points, Dense<double> by_scalars) {
  require(by_scalars.rows > 0 && by_scalars.cols == 2 && points.rows % by_scalars.rows == 0 &&
              targets.rows == points.rows && weights.size == points.rows &&
              by_points.rows == points.rows && by_points.cols == points.cols,
          "leave_one_out_gradient: shapes do not match");
  const Index size = points.rows / by_scalars.rows;
  parallel_for_with<LeaveOneOut<T>>(
      points.rows, size, [&](Index begin, Index end, LeaveOneOut<T>& work) {
        [[maybe_unused]] const FlushDenormals flush;
        work.differentiate(points.row_range(begin, end), targets.row_range(begin, end),
                           weights.data + begin, ridge, smoothness, by_points.row_range(begin, end),
                           by_scalars.row(begin / size));
      });
}

}  // namespace lrcore
