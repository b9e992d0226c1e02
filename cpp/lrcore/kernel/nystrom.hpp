// The pass over the rows that every Nyström step makes, and RPCholesky's rejection step.
#pragma once

#include <optional>

#include "lrcore/core/blas.hpp"
#include "lrcore/kernel/tiles.hpp"

namespace lrcore {

template <class T>
struct FeatureWorkspace {
  KernelTile<T> kernel;
  Buffer<T> features, products;

  Dense<T> compute(const Rows<T>& rows, Index begin, Index end, const Landmarks<T>& landmarks,
                   const std::optional<Dense<const T>>& projection, bool lower) {
    const Dense<T> tile = kernel.compute(rows, begin, end, landmarks);
    if (!projection) return tile;
    if (lower) {
      blas::trmm(tile, *projection, blas::transposed);
      return tile;
    }
    const Dense<T> projected = scratch(features, tile.rows, projection->rows);
    blas::gemm(tile, blas::plain, *projection, blas::transposed, projected);
    return projected;
  }
};

// F = kernel(rows, landmarks) · projectionᵀ, a tile at a time; `lower` says that the projection is
// lower triangular. Fills those that are given of F, its rows' squared norms, and FᵀF.
template <class T>
void kernel_features(Rows<T> rows, Landmarks<T> landmarks, std::optional<Dense<const T>> projection,
                     bool lower, std::optional<Dense<T>> out, std::optional<Span<double>> norms,
                     std::optional<Dense<double>> gram) {
  landmarks.check(rows);
  const Index size = shape_of(rows).first, rank = projection ? projection->rows : landmarks.count();
  require((!projection || projection->cols == landmarks.count()) &&
              (!lower || rank == landmarks.count()) &&
              (!out || (out->rows == size && out->cols == rank)) &&
              (!norms || norms->size == size) &&
              (!gram || (gram->rows == rank && gram->cols == rank)),
          "kernel_features: shapes do not match");
  const Index tile = landmarks.tile_rows(rows);
  const auto pass = [&](Index begin, Index end, FeatureWorkspace<T>& work) {
    const Dense<T> features = work.compute(rows, begin, end, landmarks, projection, lower);
    for (Index i = begin; i < end; ++i) {
      const T* row = features.row(i - begin);
      if (out) std::copy_n(row, rank, out->row(i));
      if (norms) (*norms)[i] = dot(row, row, rank);
    }
    return features;
  };
  if (!gram)
    return parallel_for_with<FeatureWorkspace<T>>(
        size, tile, [&](Index begin, Index end, FeatureWorkspace<T>& work) {
          [[maybe_unused]] const FlushDenormals flush;
          pass(begin, end, work);
        });

  // Up to four tiles are summed in T, and then added to a packed float64 triangle.
  std::vector<double> triangle(rank * (rank + 1) / 2);
  const Index most_tiles = rank > 1500 ? 1 : 4;
  parallel_sum_with<FeatureWorkspace<T>>(
      size, tile * std::clamp<Index>(size / (8 * tile), 1, most_tiles),
      {triangle.data(), Index(triangle.size())},
      [&](Index begin, Index end, double* sum, FeatureWorkspace<T>& work) {
        [[maybe_unused]] const FlushDenormals flush;
        const Dense<T> products = scratch(work.products, rank, rank);
        for (Index top = begin; top < end; top += tile)
          blas::syrk(pass(top, std::min(end, top + tile), work), blas::transposed, products, 1,
                     top > begin);
        for (Index i = 0; i < rank; sum += ++i)
          for (Index j = 0; j <= i; ++j) sum[j] += products(i, j);
      });
  for (Index i = 0, e = 0; i < rank; ++i)
    for (Index j = 0; j <= i; ++j) (*gram)(i, j) = (*gram)(j, i) = triangle[e++];
}

// Goes through proposals in order, accepting one if what remains of its diagonal in `residual`
// exceeds its threshold, and eliminating it from the rest. Row k of `factor` becomes the k-th
// column of the Cholesky factor. Returns those accepted, at most one per row of `factor`.
inline std::vector<Index> accept_proposals(Dense<const double> residual,
                                           Span<const double> thresholds, Dense<double> factor) {
  const Index size = thresholds.size;
  require(residual.rows == size && residual.cols == size && factor.cols == size,
          "accept_proposals: shapes do not match");
  std::vector<Index> accepted;
  std::vector<double> explained(size);
  for (Index j = 0; j < size && Index(accepted.size()) < factor.rows; ++j) {
    const double pivot = residual(j, j) - explained[j];
    if (!(pivot > thresholds[j])) continue;
    const Index k = accepted.size();
    double* column = factor.row(k);
    std::fill_n(column, j, 0.0);
    std::copy(residual.row(j) + j, residual.row(j) + size, column + j);
    for (Index l = 0; l < k; ++l)
      add_scaled(column + j, -factor(l, j), factor.row(l) + j, size - j);
    const double scale = 1 / std::sqrt(pivot);
    for (Index i = j; i < size; ++i) {
      column[i] *= scale;
      explained[i] += column[i] * column[i];
    }
    accepted.push_back(j);
  }
  return accepted;
}

}  // namespace lrcore
