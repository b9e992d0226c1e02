// The gradient of a Matérn fit's exact leave-one-out error, on small blocks of rows.
//
// With C = (K + ridge / weights)⁻¹ and A = C Y, row i's error is A_i / C_ii. The weighted mean of
// its square changes by ⟨G, dK⟩, where G = C diag(2 w |e|² / c) C − U Aᵀ − A Uᵀ, U = C (w e / c),
// and c is the diagonal of C. A block of s rows and d columns costs about 3 s² (s + d) flops.
#pragma once

#include "lrcore/core/blas.hpp"
#include "lrcore/core/parallel.hpp"
#include "lrcore/kernel/decay.hpp"

namespace lrcore {

class LeaveOneOut {
 public:
  // Fills the derivatives by the points, and by log(ridge) and the smoothness in `by_scalars`.
  void differentiate(Dense<const double> points, Dense<const double> targets, const double* weights,
                     double ridge, double smoothness, Dense<double> by_points, double* by_scalars) {
    const Index size = points.rows;
    // Rows are padded to whole registers. Only lower triangles are read, but for C's.
    const auto square = [size](Buffer<double>& buffer) {
      return scratch(buffer, size, round_up(size, lanes<double>)).col_range(0, size);
    };
    const Dense<double> distances = square(distances_), C = square(inverse_), G = square(work_);
    const Matern<double> matern(smoothness);
    blas::syrk(points, blas::plain, distances, -2);
    norms_.assign(distances.stride, 0);
    for (Index i = 0; i < size; ++i) norms_[i] = -distances(i, i) / 2;
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j <= i; j += lanes<double>) {
        const Pack<double> squared = load(&distances(i, j)) + load(&norms_[j]) + norms_[i];
        store(&distances(i, j), root<double>(squared));
        store(&G(i, j), matern(squared));
      }
      G(i, i) = 1 + ridge / weights[i];
    }
    fill(by_points, 0);
    by_scalars[0] = by_scalars[1] = 0;
    if (!blas::potrf(G)) return;
    invert(G, C);
    by_kernel(C, targets, weights, G);

    // G becomes the Laplacian of the derivatives by the squared distances.
    degrees_.assign(distances.stride, 0);
    Pack<double> by_smoothness{}, lane_numbers{};
    unroll<lanes<double>>([&](int lane) { lane_numbers[lane] = lane; });
    for (Index i = 0; i < size; ++i) {
      by_scalars[0] += G(i, i) * ridge / weights[i];
      Pack<double> degree{};
      for (Index j = 0; j < i; j += lanes<double>) {
        const auto counts = (lane_numbers < double(i - j)) & (load(&distances(i, j)) > 1e-7);
        const Pack<double> r = counts ? load(&distances(i, j)) : broadcast(1.0);
        const Pack<double> pull =
            counts ? 2 * load(&G(i, j)) * decay<double>(r * -std::numbers::log2e) : Pack<double>{};
        by_smoothness += pull * (smoothness < 1.5 ? r : r * r / 3);
        const Pack<double> edge = pull * ((matern.a - 1) / r + matern.b * (2 - r) - matern.a);
        store(&G(i, j), -edge);
        store(&degrees_[j], load(&degrees_[j]) + edge);
        degree += edge;
      }
      degrees_[i] += sum_lanes(degree);
    }
    for (Index i = 0; i < size; ++i) G(i, i) = degrees_[i];
    mirror(G);
    blas::gemm(G, blas::plain, points, blas::plain, by_points);
    by_scalars[1] = sum_lanes(by_smoothness);
  }

 private:
  static void mirror(Dense<double> matrix) {
    for (Index i = 0; i < matrix.rows; ++i)
      for (Index j = 0; j < i; ++j) matrix(j, i) = matrix(i, j);
  }

  // (L Lᵀ)⁻¹, for the lower triangle L of `factor`, which is overwritten.
  static void invert(Dense<double> factor, Dense<double> inverse) {
    blas::trtri(factor);
    for (Index i = 0; i < factor.rows; ++i)
      for (Index j = 0; j < factor.rows; ++j) inverse(i, j) = j < i ? 0 : factor(j, i);
    blas::trmm(inverse, factor, blas::plain);
  }

  // The lower triangle of G. Overwrites C.
  void by_kernel(Dense<double> C, Dense<const double> targets, const double* weights,
                 Dense<double> G) {
    const Index size = C.rows, width = targets.cols;
    // Side by side, so that one product of [A U] with [U A] gives both terms.
    const Dense<double> left = scratch(left_, size, 2 * width);
    const Dense<double> right = scratch(right_, size, 2 * width);
    const Dense<double> A = left.col_range(0, width), U = left.col_range(width, 2 * width);
    blas::gemm(C, blas::plain, targets, blas::plain, A);
    scales_.resize(size);
    for (Index i = 0; i < size; ++i) {
      const double share = weights[i] / (C(i, i) * C(i, i));
      for (Index t = 0; t < width; ++t) right(i, t) = share * A(i, t);
      scales_[i] = std::sqrt(2 * share * dot(A.row(i), A.row(i), width) / C(i, i));
    }
    blas::gemm(C, blas::plain, right.col_range(0, width), blas::plain, U);
    for (Index i = 0; i < size; ++i) {
      std::copy_n(U.row(i), width, right.row(i));
      std::copy_n(A.row(i), width, right.row(i) + width);
      for (Index j = 0; j < size; ++j) C(i, j) *= scales_[j];
    }
    blas::gemm(left, blas::plain, right, blas::transposed, G, -1.0 / double(size));
    blas::syrk(C, blas::plain, G, 1.0 / double(size), 1);
  }

  Buffer<double> distances_, inverse_, work_, left_, right_, norms_, degrees_, scales_;
};

// The rows are blocks of equal size, one for each row of `by_scalars`.
inline void leave_one_out_gradient(Dense<const double> points, Dense<const double> targets,
                                   Span<const double> weights, double ridge, double smoothness,
                                   Dense<double> by_points, Dense<double> by_scalars) {
  require(by_scalars.rows > 0 && by_scalars.cols == 2 && points.rows % by_scalars.rows == 0 &&
              targets.rows == points.rows && weights.size == points.rows &&
              by_points.rows == points.rows && by_points.cols == points.cols,
          "leave_one_out_gradient: shapes do not match");
  const Index size = points.rows / by_scalars.rows;
  parallel_for_with<LeaveOneOut>(points.rows, size, [&](Index begin, Index end, LeaveOneOut& work) {
    work.differentiate(points.row_range(begin, end), targets.row_range(begin, end),
                       weights.data + begin, ridge, smoothness, by_points.row_range(begin, end),
                       by_scalars.row(begin / size));
  });
}

}  // namespace lrcore
