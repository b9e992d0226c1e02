// One ridge regression per row of a sparse matrix, and its exact solution.
#pragma once

#include <optional>

#include "lrcore/core/parallel.hpp"
#include "lrcore/ratings/normal_equations.hpp"

namespace lrcore {

// Row i solves (base + ridges[i] · diag(ridge_shape) + Σ weight · v vᵀ) x = pulls[i] +
// Σ coefficient · v, over its entries e, with v = vectors[column of e].
struct RowSystem {
  Csr<float> rows;
  Dense<const float> vectors;
  Span<const float> ridges;
  std::optional<Span<const float>> offsets, weights, ridge_shape;
  std::optional<Dense<const float>> base, pulls;
  std::optional<float> confidence;  // if given, the values are interactions and the targets 1
  std::optional<float> bias_ridge;  // if given, there is a last unknown whose v is 1

  float weight(Index e) const {
    return confidence ? *confidence * rows.values[e] : weights ? (*weights)[e] : 1;
  }

  float target(Index e) const {
    return confidence ? 1 : rows.values[e] - (offsets ? (*offsets)[rows.indices[e]] : 0);
  }

  float coefficient(Index e) const { return weight(e) * target(e) + confidence.has_value(); }

  float ridge(Index i, Index j) const {
    return j == vectors.cols ? *bias_ridge : ridges[i] * (ridge_shape ? (*ridge_shape)[j] : 1);
  }

  Index unknowns() const { return vectors.cols + bias_ridge.has_value(); }

  void check() const {
    const Index size = vectors.cols;
    const auto has = [](const auto& span, Index length) { return !span || span->size == length; };
    const auto is = [](const auto& matrix, Index n_rows, Index n_cols) {
      return !matrix || (matrix->rows == n_rows && matrix->cols == n_cols);
    };
    require(vectors.rows == rows.cols && ridges.size == rows.rows && has(offsets, rows.cols) &&
                has(weights, rows.entries()) && has(ridge_shape, size) && is(base, size, size) &&
                is(pulls, rows.rows, unknowns()),
            "row system: shapes do not match");
  }

  void assemble(Index i, NormalEquations& equations) const {
    const Index first = rows.begin(i);
    equations.reset(unknowns());
    equations.add_entries(
        vectors, rows.indices + first, rows.count(i), [&](Index e) { return weight(first + e); },
        [&](Index e) { return coefficient(first + e); });
    if (base) equations.add_matrix(*base);
    if (pulls) add_scaled(equations.right(), 1.0f, pulls->row(i), unknowns());
    for (Index j = 0; j < unknowns(); ++j) equations.diagonal(j) += ridge(i, j);
  }
};

inline void solve_rows(RowSystem system, Dense<float> out) {
  system.check();
  require(out.rows == system.rows.rows && out.cols == system.unknowns(),
          "solve_rows: shapes do not match");
  const double size = double(out.cols + 8);
  const double entries = double(system.rows.entries()) / double(std::max<Index>(out.rows, 1));
  parallel_for_with<NormalEquations>(out.rows,
                                     rows_for_work(size * size * (entries + size), 1 << 22),
                                     [&](Index begin, Index end, NormalEquations& equations) {
                                       for (Index i = begin; i < end; ++i) {
                                         system.assemble(i, equations);
                                         equations.solve(out.row(i));
                                       }
                                     });
}

}  // namespace lrcore
