// Linear systems that are principal submatrices of one positive definite matrix.
#pragma once

#include "lrcore/core/blas.hpp"
#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

// With m the columns that row i of `systems` stores and b its values, that row's part of `out`
// becomes matrix[m, m]⁻¹ b. Meant for systems of some dozens of unknowns or more: each is one call
// of LAPACK, at |m|³ / 3 operations.
inline void solve_submatrices(Dense<const double> matrix, Csr<double> systems, Span<double> out) {
  require(
      matrix.rows == systems.cols && matrix.cols == systems.cols && out.size == systems.entries(),
      "solve_submatrices: shapes do not match");
  const auto solve = [&](Index begin, Index end, Buffer<double>& buffer) {
    for (Index i = begin; i < end; ++i) {
      const Index m = systems.count(i);
      const Code* at = systems.indices + systems.begin(i);
      const Dense<double> lower = scratch(buffer, m, m);
      for (Index a = 0; a < m; ++a) {
        const double* line = matrix.row(at[a]);
        for (Index b = 0; b <= a; ++b) lower(a, b) = line[at[b]];
      }
      require(m == 0 || blas::potrf(lower), "the precision matrix is not positive definite");
      const double* right = systems.values + systems.begin(i);
      double* x = out.data + systems.begin(i);
      for (Index a = 0; a < m; ++a) x[a] = (right[a] - dot(lower.row(a), x, a)) / lower(a, a);
      for (Index a = m - 1; a >= 0; --a) add_scaled(x, -(x[a] /= lower(a, a)), lower.row(a), a);
    }
  };
  parallel_for_with<Buffer<double>>(systems.rows, rows_for_work(systems, 256), solve);
}

}  // namespace lrcore
