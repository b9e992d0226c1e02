// Edge weights of a neighbour graph.
#pragma once

#include <Eigen/Cholesky>
#include <cmath>

#include "lrcore/core/eigen.hpp"
#include "lrcore/core/parallel.hpp"
#include "lrcore/graph/distance.hpp"

namespace lrcore {

// exp(−d² / (s_i s_j)) per edge, but never so small that its square is a denormal.
template <class T>
void heat_weights(Csr<T> distances, Span<const T> row_scales, Span<const T> column_scales,
                  Span<T> out) {
  require(row_scales.size == distances.rows && column_scales.size == distances.cols &&
              out.size == distances.entries(),
          "heat_weights: shapes do not match");
  const T steepest = -std::log(std::numeric_limits<T>::min()) / 3;
  parallel_for(distances.rows, rows_for_work(distances, 16), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i)
      for (Index e = distances.begin(i); e < distances.end(i); ++e) {
        const T d = distances.values[e];
        const T exponent = d / row_scales[i] * (d / column_scales[distances.indices[e]]);
        out[e] = std::exp(-std::min(exponent, steepest));
      }
  });
}

// The union of two matrices' entries, stored zeros included, with the larger value where both have
// one. `indices` and `values` need room for the entries of both.
template <class T>
void larger_entries(Csr<T> a, Csr<T> b, Span<Code> indptr, Span<Code> indices, Span<T> values) {
  require(a.rows == b.rows && a.cols == b.cols && indptr.size == a.rows + 1 &&
              indices.size >= a.entries() + b.entries() && values.size == indices.size,
          "larger_entries: shapes do not match");
  const auto merge_rows = [&](auto&& emit) {
    parallel_for(a.rows, rows_for_work(a, 16), [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i)
        for (Index e = a.begin(i), f = b.begin(i), place = 0; e < a.end(i) || f < b.end(i);) {
          const Index from_a = e < a.end(i) ? a.indices[e] : a.cols;
          const Index from_b = f < b.end(i) ? b.indices[f] : a.cols;
          T value = std::numeric_limits<T>::lowest();
          if (from_a <= from_b) value = a.values[e++];
          if (from_b <= from_a) value = std::max(value, b.values[f++]);
          emit(i, place++, Code(std::min(from_a, from_b)), value);
        }
    });
  };
  std::fill(indptr.begin(), indptr.end(), 0);
  merge_rows([&](Index i, Index, Code, T) { ++indptr[i + 1]; });
  for (Index i = 0; i < a.rows; ++i) indptr[i + 1] += indptr[i];
  merge_rows([&](Index i, Index place, Code column, T value) {
    indices[indptr[i] + place] = column;
    values[indptr[i] + place] = value;
  });
}

// For each query, the weights that sum to 1 and best rebuild it from its neighbours in `graph`:
// (G + ridge · trace(G) · I) w ∝ 1, with G the Gram matrix of the offsets (Roweis and Saul 2000).
template <class T, class Rows>
void reconstruction_weights(Pattern graph, Rows queries, Rows rows, double ridge, Span<T> out) {
  require(graph.rows == queries.rows && graph.cols == rows.rows && queries.cols == rows.cols &&
              out.size == graph.entries(),
          "reconstruction_weights: shapes do not match");
  struct Workspace {
    Eigen::MatrixXd gram;
    Eigen::VectorXd weights;
  };
  const double degree = double(graph.entries()) / double(std::max<Index>(graph.rows, 1));
  const Index tile = rows_for_work(degree * degree * (degree + std::min<Index>(rows.cols, 4096)));
  parallel_for_with<Workspace>(graph.rows, tile, [&](Index begin, Index end, Workspace& work) {
    auto& [gram, weights] = work;
    for (Index q = begin; q < end; ++q) {
      const Code* near = graph.indices + graph.begin(q);
      const Index count = graph.count(q);
      gram.resize(count, count);
      for (Index a = 0; a < count; ++a) {
        gram(a, a) = squared_distance(queries, q, rows, near[a]);
        for (Index b = 0; b < a; ++b)
          gram(a, b) =
              (gram(a, a) + gram(b, b) - squared_distance(rows, near[a], rows, near[b])) / 2;
      }
      const double trace = gram.trace();
      gram.diagonal().array() += trace > 0 ? ridge * trace : 1;
      const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> factor(gram);
      require(factor.info() == Eigen::Success,
              "a neighbourhood is too flat for this regularisation; raise it");
      weights.setOnes(count);
      factor.solveInPlace(weights);
      const double total = weights.sum();
      for (Index a = 0; a < count; ++a) out[graph.begin(q) + a] = T(weights[a] / total);
    }
  });
}

}  // namespace lrcore
