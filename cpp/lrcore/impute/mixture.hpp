// The expectation step of a mixture of Gaussians, for rows whose NaNs are missing.
//
// Under a component with mean μ and precision P, let r = x − μ with zeros in the missing cells m.
// Those cells then have the mean μ_m − P_mm⁻¹ (P r)_m and the covariance P_mm⁻¹, and the observed
// ones the log-density ½ (log|P| − log|P_mm| − rᵀ P r + (P r)_mᵀ P_mm⁻¹ (P r)_m), less a constant.
// All components share a row's pattern, so they lie across the lanes of a register. A row costs
// about columns² + m³ / 2 operations for each register of components.
#pragma once

#include <cmath>
#include <limits>

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore::mixture {

using Lanes = Pack<double>;
inline constexpr int width = lanes<double>;
// A component this far below a row's best, in log-density, has a share under 1e-7 and is skipped.
inline constexpr double negligible = 16;

inline Lanes lane_dots(const Lanes* a, const Lanes* b, Index size) {
  Lanes sums[4] = {};
  Index i = 0;
  for (; i + 4 <= size; i += 4) unroll<4>([&](int s) { sums[s] += a[i + s] * b[i + s]; });
  for (; i < size; ++i) sums[0] += a[i] * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Row c of `packed` holds rows c · width, … of `matrix` across its lanes; the last row fills up.
inline Dense<const Lanes> across_lanes(Dense<const double> matrix, Buffer<Lanes>& buffer) {
  const Dense<Lanes> packed = scratch(buffer, ceil_div(matrix.rows, width), matrix.cols);
  for (Index k = 0; k < packed.rows * width; ++k)
    for (Index j = 0; j < matrix.cols; ++j)
      packed(k / width, j)[k % width] = matrix(std::min(k, matrix.rows - 1), j);
  return packed;
}

// One row under one register of components.
struct Conditional {
  Buffer<Lanes> residual;  // r; after `complete`, with the missing cells at their means
  Buffer<Lanes> factor;    // L of P_mm = L D Lᵀ, by rows of length m
  Buffer<Lanes> inverses;  // of D
  Buffer<Lanes> solved;    // L⁻¹ (P r)_m
  Buffer<Lanes> work;
  Lanes share;

  // Returns the log-density without its ½ log|P|.
  Lanes condition(const double* row, Index size, const std::vector<Index>& missing,
                  const Lanes* mean, const Lanes* precision) {
    const Index m = Index(missing.size());
    Lanes *r = scratch(residual, 1, size).data, *scaled = scratch(work, 2, size).data;
    Lanes *inverse = scratch(inverses, 1, m).data, *y = scratch(solved, 1, m).data;
    const Dense<Lanes> lower = scratch(factor, m, m);
    Lanes energy{}, determinant = broadcast(1.0);
    for (Index j = 0; j < size; ++j) {
      const Lanes* line = precision + j * size;
      const bool is_missing = std::isnan(row[j]);
      r[j] = is_missing ? Lanes{} : row[j] - mean[j];
      if (!is_missing) energy += r[j] * (2 * lane_dots(line, r, j) + line[j] * r[j]);
    }
    for (Index a = 0; a < m; ++a) {
      const Lanes* line = precision + missing[a] * size;
      for (Index b = 0; b < a; ++b) {
        scaled[b] = line[missing[b]] - lane_dots(scaled, lower.row(b), b);
        lower(a, b) = scaled[b] * inverse[b];
      }
      const Lanes pivot = line[missing[a]] - lane_dots(scaled, lower.row(a), a);
      inverse[a] = 1 / pivot;
      y[a] = lane_dots(line, r, size) - lane_dots(lower.row(a), y, a);
      energy -= y[a] * y[a] * inverse[a];
      determinant *= pivot;
      if (a % 16 == 15 || a == m - 1) {  // a longer product could overflow
        for (int l = 0; l < width; ++l) energy[l] += std::log(determinant[l]);
        determinant = broadcast(1.0);
      }
    }
    return energy / -2;
  }

  void complete(const std::vector<Index>& missing) {
    const Index m = Index(missing.size());
    for (Index a = m - 1; a >= 0; --a) {
      Lanes value = -solved[a] * inverses[a];
      for (Index b = a + 1; b < m; ++b) value -= factor[b * m + a] * residual[missing[b]];
      residual[missing[a]] = value;
    }
  }

  // Adds share · E[(r, 1) (r, 1)ᵀ] to the packed lower triangle `sums`.
  void add_moments(Index size, const std::vector<Index>& missing, Lanes* sums) {
    const auto line = [&](Index i) { return sums + i * (i + 1) / 2; };
    const Lanes *r = residual.data(), weight = share;
    for (Index i = 0; i < size; ++i) {
      const Lanes weighted = weight * r[i];
      add_scaled(line(i), weighted, r, i + 1);
      line(size)[i] += weighted;
    }
    line(size)[size] += weight;
    // Row a of the upper triangle becomes column a of L⁻¹; then P_mm⁻¹ = L⁻ᵀ D⁻¹ L⁻¹.
    const Index m = Index(missing.size());
    const Dense<Lanes> both{factor.data(), m, m, m};
    for (Index a = 0; a < m; ++a) {
      both(a, a) = broadcast(1.0);
      for (Index b = a + 1; b < m; ++b) both(a, b) = -lane_dots(&both(b, a), &both(a, a), b - a);
      for (Index b = a; b < m; ++b) work[b] = weight * inverses[b] * both(a, b);
      for (Index b = 0; b <= a; ++b)
        line(missing[a])[missing[b]] += lane_dots(&work[a], &both(b, a), m - a);
    }
  }
};

struct Workspace {
  std::vector<Conditional> conditionals;
  std::vector<Index> missing;
  Buffer<Lanes> sums;
};

// `precisions` has a flattened matrix per component, and `offsets` holds log(weight) + ½ log|P|.
// Writes the rows with each NaN at its expected value to `filled`.
// Unless it is empty, row k of `moments` gets the packed lower triangle of
// Σ_rows share_k · E[(x − μ_k, 1) (x − μ_k, 1)ᵀ].
inline void expectations(Dense<const double> rows, Dense<const double> means,
                         Dense<const double> precisions, Span<const double> offsets,
                         Dense<double> filled, Dense<double> moments) {
  const Index size = rows.cols, count = means.rows, triangle = (size + 1) * (size + 2) / 2;
  require(count > 0 && means.cols == size && precisions.rows == count &&
              precisions.cols == size * size && offsets.size == count && filled.rows == rows.rows &&
              filled.cols == size &&
              (moments.rows == 0 || (moments.rows == count && moments.cols == triangle)),
          "mixture_expectations: shapes do not match");
  Buffer<Lanes> mean_buffer, precision_buffer;
  const auto mean = across_lanes(means, mean_buffer);
  const auto precision = across_lanes(precisions, precision_buffer);
  const Index packs = mean.rows, n_sums = moments.rows * triangle;

  const auto visit = [&](Index i, Workspace& own) {
    const double* row = rows.row(i);
    std::copy_n(row, size, filled.row(i));
    own.missing.clear();
    for (Index j = 0; j < size; ++j)
      if (std::isnan(row[j])) own.missing.push_back(j);
    if (own.missing.empty() && !n_sums) return;
    double best = -std::numeric_limits<double>::infinity(), total = 0;
    for (Index c = 0; c < packs; ++c) {
      Conditional& each = own.conditionals[c];
      each.share = each.condition(row, size, own.missing, mean.row(c), precision.row(c));
      for (Index k = c * width; k < std::min(count, (c + 1) * width); ++k)
        best = std::max(best, each.share[k % width] += offsets[k]);
    }
    for (Index k = 0; k < packs * width; ++k) {
      Lanes& share = own.conditionals[k / width].share;
      const double gap = best - share[k % width];
      total += share[k % width] = k < count && gap < negligible ? std::exp(-gap) : 0;
    }
    // A value too large to square leaves no density to compare; the first component then serves.
    if (!(total > 0)) total = own.conditionals[0].share[0] = 1;
    for (const Index j : own.missing) filled(i, j) = 0;
    for (Index c = 0; c < packs; ++c) {
      Conditional& each = own.conditionals[c];
      if (sum_lanes(each.share) == 0) continue;
      each.share *= 1 / total;
      each.complete(own.missing);
      for (const Index j : own.missing)
        filled(i, j) += sum_lanes(each.share * (each.residual[j] + mean(c, j)));
      if (n_sums) each.add_moments(size, own.missing, &own.sums[c * triangle]);
    }
  };

  std::vector<double> totals(n_sums);
  const Index tile = std::max<Index>(rows_for_work(double(count) * size * size, 1 << 20), 128);
  parallel_sum_with<Workspace>(rows.rows, tile, {totals.data(), n_sums},
                               [&](Index begin, Index end, double* sums, Workspace& own) {
                                 own.conditionals.resize(packs);
                                 own.sums.assign(n_sums ? packs * triangle : 0, Lanes{});
                                 for (Index i = begin; i < end; ++i) visit(i, own);
                                 for (Index k = 0; k < moments.rows; ++k)
                                   for (Index e = 0; e < triangle; ++e)
                                     sums[k * triangle + e] +=
                                         own.sums[k / width * triangle + e][k % width];
                               });
  for (Index k = 0; k < moments.rows; ++k)
    std::copy_n(&totals[k * triangle], triangle, moments.row(k));
}

}  // namespace lrcore::mixture
