// The two Gaussian steps of BayesianMF's sampler. The caller supplies the standard normal noise.
//
// Both are over-relaxed (Adler 1981): with m the conditional mean and z a centred draw, x moves to
// m − relaxation · (x − m) + √(1 − relaxation²) · z, which keeps the distribution and mixes faster.
#pragma once

#include "lrcore/linalg/sparse_products.hpp"
#include "lrcore/ratings/normal_equations.hpp"

namespace lrcore {

// A row x is its factors and then its bias. Its rating of column j is normal, with mean
// x · (vectors[j], 1) + offsets[j] and precision row_weights[i] · column_weights[j]; its prior is
// normal with mean priors[i] and the diagonal `precisions`. Moves each of `rows`, and writes its
// conditional mean, and Σ column_weights[j] · error² after the move.
inline void draw_rows(Csr<float> ratings, Dense<const float> vectors, Span<const float> offsets,
                      Span<const float> row_weights, Span<const float> column_weights,
                      Dense<const float> priors, Span<const float> precisions,
                      Dense<const float> noise, float relaxation, Dense<float> rows,
                      Dense<float> means, Span<float> errors) {
  const Index rank = vectors.cols, n = ratings.rows;
  const auto fits = [&](Dense<const float> m) { return m.rows == n && m.cols == rank + 1; };
  require(vectors.rows == ratings.cols && offsets.size == ratings.cols &&
              column_weights.size == ratings.cols && row_weights.size == n && errors.size == n &&
              precisions.size == rank + 1 && fits(priors) && fits(noise) && fits(rows) &&
              fits(means),
          "draw_rows: shapes do not match");
  struct Workspace {
    NormalEquations equations;
    Buffer<float> entries, unknowns;
  };
  const float fresh = std::sqrt(1 - relaxation * relaxation);
  const auto draw = [&](Index i, Workspace& workspace) {
    const Index count = ratings.count(i);
    const Code* columns = ratings.indices + ratings.begin(i);
    const float* values = ratings.values + ratings.begin(i);
    const auto entries = scratch(workspace.entries, 3, count);
    float *weights = entries.row(0), *targets = entries.row(1), *fitted = entries.row(2);
    const auto unknowns = scratch(workspace.unknowns, 2, rank + 1);
    float *coupling = unknowns.row(0), *step = unknowns.row(1);
    for (Index e = 0; e < count; ++e) {
      weights[e] = column_weights[columns[e]];
      targets[e] = values[e] - offsets[columns[e]];
    }
    // The system is divided by the row's weight, which then scales only the prior and the noise.
    const float variance = 1 / row_weights[i], deviation = std::sqrt(variance);
    std::fill_n(fitted, count, 1.0f);
    const float bias_ridge = variance * precisions[rank];
    const float bias_pivot = dot(weights, fitted, count) + bias_ridge;
    const float lone_bias =
        (dot(weights, targets, count) + bias_ridge * priors(i, rank)) / bias_pivot;

    // The bias is eliminated first, so that a rank of whole registers needs no padding.
    auto& equations = workspace.equations;
    equations.reset(rank);
    equations.add_entries(
        vectors, columns, count, [&](Index e) { return weights[e]; },
        [&](Index e) { return weights[e] * (targets[e] - lone_bias); });
    combine_rows(columns, weights, count, vectors, coupling);
    for (Index j = 0; j < rank; ++j) {
      const Index left = j / lanes<float> * lanes<float>;
      add_scaled(equations.row(j) + left, -coupling[j] / bias_pivot, coupling + left, rank - left);
      equations.diagonal(j) += variance * precisions[j];
      equations.right()[j] += variance * precisions[j] * priors(i, j);
    }
    float *mean = means.row(i), *row = rows.row(i);
    equations.solve(mean);
    mean[rank] = lone_bias - dot(coupling, mean, rank) / bias_pivot;
    std::copy_n(noise.row(i), rank, equations.right());
    equations.backward(step);
    step[rank] = noise(i, rank) / std::sqrt(bias_pivot) - dot(coupling, step, rank) / bias_pivot;
    for (Index j = 0; j <= rank; ++j)
      row[j] = mean[j] - relaxation * (row[j] - mean[j]) + fresh * deviation * step[j];

    dot_rows(row, vectors, columns, count, fitted);
    for (Index e = 0; e < count; ++e) {
      const float error = targets[e] - row[rank] - fitted[e];
      fitted[e] = error * error;
    }
    errors[i] = dot(weights, fitted, count);
  };
  const double size = double(rank + 8), entries = double(ratings.entries()) / double(n + 1);
  parallel_for_with<Workspace>(n, rows_for_work(size * size * (entries + size), 1 << 21),
                               [&](Index begin, Index end, Workspace& workspace) {
                                 for (Index i = begin; i < end; ++i) draw(i, workspace);
                               });
}

// Row i is normal around Σ scales[i] · effects[j], over the j that list i in `members`, and
// `residuals` holds what that leaves. Moves each effect in turn, and keeps the residuals in step.
// Dimension k has precision precisions[k] in the rows and effect_precisions[k] in the effects.
inline void draw_effects(Pattern members, Span<const float> scales, Span<const float> precisions,
                         Span<const float> effect_precisions, Dense<const float> noise,
                         float relaxation, Dense<float> effects, Dense<float> residuals) {
  const Index size = effects.cols;
  require(effects.rows == members.rows && noise.rows == members.rows && noise.cols == size &&
              residuals.rows == members.cols && residuals.cols == size &&
              scales.size == members.cols && precisions.size == size &&
              effect_precisions.size == size,
          "draw_effects: shapes do not match");
  const float fresh = std::sqrt(1 - relaxation * relaxation);
  // Dimensions are independent: each task takes a few, in a copy that shares no cache line.
  constexpr int width = lanes<float>, most_packs = 3;
  const Index tile = width * std::min<Index>(most_packs, ceil_div(ceil_div(size, width), 2));
  parallel_for_with<Buffer<float>>(size, tile, [&](Index first, Index last, Buffer<float>& buffer) {
    const Index used = last - first;
    with_constant<most_packs>(ceil_div(used, width), [&](auto packs) {
      constexpr int stride = packs * width;
      const Dense<float> copy = scratch(buffer, residuals.rows, stride);
      fill(copy, 0);
      for (Index i = 0; i < copy.rows; ++i) std::copy_n(&residuals(i, first), used, copy.row(i));
      float* const data = copy.data;
      const float* const scale_of = scales.data;
      for (Index j = 0; j < members.rows; ++j) {
        const Code* rows = members.indices + members.begin(j);
        const Index count = members.count(j);
        Pack<float> sums[2][packs] = {};
        float squares[2] = {};
        const auto add = [&](int chain, Index row) {
          const float scale = scale_of[row];
          squares[chain] += scale * scale;
          unroll<packs>(
              [&](int p) { sums[chain][p] += scale * load(data + row * stride + p * width); });
        };
        Index e = 0;
        for (; e + 2 <= count; e += 2) add(0, rows[e]), add(1, rows[e + 1]);
        if (e < count) add(0, rows[e]);
        float steps[stride];
        unroll<packs>([&](int p) { store(steps + p * width, sums[0][p] + sums[1][p]); });
        float* effect = &effects(j, first);
        for (Index k = 0; k < used; ++k) {
          const float pull = effect_precisions[first + k], precision = precisions[first + k];
          const float variance = 1 / (pull + precision * (squares[0] + squares[1]));
          const float to_mean = variance * (precision * steps[k] - pull * effect[k]);
          steps[k] = (1 + relaxation) * to_mean + fresh * std::sqrt(variance) * noise(j, first + k);
          effect[k] += steps[k];
        }
        Pack<float> step[packs];
        unroll<packs>([&](int p) { step[p] = load(steps + p * width); });
        for (e = 0; e < count; ++e) {
          float* row = data + Index(rows[e]) * stride;
          const float scale = scale_of[rows[e]];
          unroll<packs>(
              [&](int p) { store(row + p * width, load(row + p * width) - scale * step[p]); });
        }
        if (j % 64 == 0) poll_interrupt();
      }
      for (Index i = 0; i < copy.rows; ++i) std::copy_n(copy.row(i), used, &residuals(i, first));
    });
  });
}

}  // namespace lrcore
