// Exact neighbours among sparse rows. A query's products with all rows are gathered from the
// columns that it touches, at a cost of those columns' entries plus one pass over the rows.
#pragma once

#include "lrcore/core/parallel.hpp"
#include "lrcore/graph/distance.hpp"
#include "lrcore/graph/neighbor_lists.hpp"

namespace lrcore {

template <class T>
T squared_length(const Csr<T>& matrix, Index i) {
  const T* values = matrix.values + matrix.begin(i);
  return dot(values, values, matrix.count(i));
}

// `columns` is the transpose of `rows`.
template <class T>
void search_sparse(Csr<T> queries, Csr<T> rows, Csr<T> columns, NeighborLists<T> lists) {
  lists.check(queries.rows);
  require(queries.cols == rows.cols && columns.rows == rows.cols && columns.cols == rows.rows,
          "search_sparse: shapes do not match");
  constexpr int width = lanes<T>, step = 4 * width;
  // Below this share of the squared lengths, a distance from products has lost too many digits.
  constexpr T trusted_share = T(1) / 16;
  const T slack = 1024 * std::numeric_limits<T>::epsilon();
  Buffer<T> lengths(round_up(rows.rows, step), std::numeric_limits<T>::quiet_NaN());
  for (Index j = 0; j < rows.rows; ++j) lengths[j] = squared_length(rows, j);

  const auto search = [&](Index q, T* partial) {
    for (Index e = queries.begin(q); e < queries.end(q); ++e) {
      const Index column = queries.indices[e];
      const T factor = -2 * queries.values[e];
#pragma GCC unroll 4
      for (Index f = columns.begin(column), end = columns.end(column); f < end; ++f)
        partial[columns.indices[f]] += factor * columns.values[f];
    }
    const T own = squared_length(queries, q);
    const auto consider = [&](Index j) {
      const T total = own + lengths[j], distance = total + partial[j];
      if (distance >= trusted_share * total) {
        lists.offer(q, distance, j);
      } else if (lists.admits(q, std::max<T>(distance - slack * total, 0), j)) {
        lists.offer(q, squared_distance(queries, q, rows, j), j);
      }
    };
    for (Index first = 0; first < rows.rows; first += step) {
      const Pack<T> radius = broadcast(lists.radius(q));
      const auto passes = [&](int p) {
        const Index at = first + p * width;
        const Pack<T> total = own + load(&lengths[at]), distance = total + load(partial + at);
        return (distance <= radius) | (distance < trusted_share * total);
      };
      if (any_lane((passes(0) | passes(1)) | (passes(2) | passes(3))))
        for (Index j = first; j < std::min(first + step, rows.rows); ++j) consider(j);
      unroll<4>([&](int p) { store(partial + first + p * width, Pack<T>{}); });
    }
  };
  parallel_for_with<Buffer<T>>(queries.rows, rows_for_work(rows.rows + rows.entries(), 1 << 22),
                               [&](Index begin, Index end, Buffer<T>& partial) {
                                 partial.resize(lengths.size());
                                 for (Index q = begin; q < end; ++q) search(q, partial.data());
                               });
}

}  // namespace lrcore
