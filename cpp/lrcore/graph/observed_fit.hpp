// Coordinates of rows with missing entries in an orthonormal basis U.
#pragma once

#include <Eigen/Cholesky>
#include <cmath>

#include "lrcore/core/eigen.hpp"
#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

// Per row x, with o its entries that are not NaN, solves
//   (U_oᵀ U_o + diag(ridge) + pull · I) v = U_oᵀ x_o + b,
// where `coordinates` holds b on entry and v on return, and writes U v over the NaNs. `components`
// is Uᵀ. A row's bits do not depend on the rows that come with it.
template <class T>
void fit_observed(Dense<T> rows, Dense<const T> components, Span<const double> ridge,
                  Span<const double> pulls, Dense<T> coordinates) {
  const Index rank = components.rows, features = components.cols;
  require(rows.cols == features && ridge.size == rank && pulls.size == rows.rows &&
              coordinates.rows == rows.rows && coordinates.cols == rank,
          "fit_observed: shapes do not match");
  struct Workspace {
    std::vector<Index> missing;
    Buffer<T> gathered, estimates;
    Eigen::MatrixXd system;
    Eigen::VectorXd solution;
  };
  const Index tile = rows_for_work(rank * rank * features, 1 << 23);
  parallel_for_with<Workspace>(rows.rows, tile, [&](Index begin, Index end, Workspace& work) {
    auto& [missing, gathered, estimates, system, solution] = work;
    system.resize(rank, rank);
    solution.resize(rank);
    for (Index i = begin; i < end; ++i) {
      T* row = rows.row(i);
      missing.clear();
      for (Index j = 0; j < features; ++j)
        if (std::isnan(row[j])) missing.push_back(j), row[j] = 0;
      const Index count = missing.size(), padded = round_up(count, lanes<T>);
      const Dense<T> absent = scratch(gathered, rank, padded);
      for (Index a = 0; a < rank; ++a) {
        for (Index m = 0; m < padded; ++m) absent(a, m) = m < count ? components(a, missing[m]) : 0;
        for (Index b = 0; b <= a; ++b) system(a, b) = -dot(absent.row(a), absent.row(b), padded);
        system(a, a) += 1 + ridge[a] + pulls[i];
        solution[a] = dot(components.row(a), row, features) + coordinates(i, a);
      }
      const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> factor(system);
      require(factor.info() == Eigen::Success, "the components are not orthonormal");
      factor.solveInPlace(solution);
      estimates.assign(padded, 0);
      for (Index a = 0; a < rank; ++a)
        add_scaled(estimates.data(), coordinates(i, a) = T(solution[a]), absent.row(a), padded);
      for (Index m = 0; m < count; ++m) row[missing[m]] = estimates[m];
    }
  });
}

}  // namespace lrcore
