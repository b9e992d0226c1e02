// One step of a three-term recurrence over a sparse matrix, in one pass over the rows.
#pragma once

#include "lrcore/linalg/sparse_products.hpp"

namespace lrcore {

// previous ← sparse · source + shift · current + forcing · diag(scales) − previous
template <class T>
void chebyshev_step(Csr<T> sparse, Dense<const T> source, T shift, Dense<const T> current,
                    Dense<const T> forcing, Span<const T> scales, Dense<T> previous) {
  using Part = PartPack<T, std::min(lanes<T>, 8)>;
  const Index width = previous.cols;
  require(sparse.cols == source.rows && sparse.rows == previous.rows &&
              current.rows == sparse.rows && forcing.rows == sparse.rows && source.cols == width &&
              current.cols == width && forcing.cols == width && scales.size == width &&
              width % 8 == 0,
          "chebyshev_step: shapes do not match");
  const Index tile = rows_for_work(sparse, width + 8, 1 << 17);
  parallel_for(sparse.rows, tile, [&](Index begin, Index end) {
    multiply_rows<T>(sparse, begin, end, source, -1, previous.row_range(begin, end));
    const T* const factors = scales.data;
    for (Index i = begin; i < end; ++i) {
      T* const out = previous.row(i);
      const T *const own = current.row(i), *const force = forcing.row(i);
      for (Index j = 0; j < width; j += Part::size)
        Part::store(out + j, Part::load(out + j) + shift * Part::load(own + j) +
                                 Part::load(force + j) * Part::load(factors + j));
    }
  });
}

}  // namespace lrcore
