// Plans a sparse Cholesky factorisation: an order that keeps fill low, and the panels (supernodes),
// runs of columns that share their rows and so are stored and factored as dense blocks.
#pragma once

#include <Eigen/OrderingMethods>

#include "lrcore/core/parallel.hpp"

namespace lrcore {

inline std::vector<Code> inverse_order(Span<const Code> order) {
  std::vector<Code> position(order.size, -1);
  for (Index j = 0; j < order.size; ++j) {
    require(order[j] >= 0 && order[j] < order.size && position[order[j]] < 0, "not a permutation");
    position[order[j]] = Code(j);
  }
  return position;
}

inline void minimum_degree_order(Pattern matrix, Span<Code> order) {
  const std::vector<char> ones(matrix.entries(), 1);
  using Sparse = Eigen::SparseMatrix<char, Eigen::ColMajor, Code>;
  const Sparse copy = Eigen::Map<const Sparse>(matrix.rows, matrix.rows, matrix.entries(),
                                               matrix.indptr, matrix.indices, ones.data());
  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, Code> permutation;
  Eigen::AMDOrdering<Code>()(copy.selfadjointView<Eigen::Lower>(), permutation);
  std::copy_n(permutation.indices().data(), order.size, order.data);
}

// Each column's parent in the elimination tree, or the size for a root (Liu 1986).
inline std::vector<Code> elimination_tree(Pattern matrix, Span<const Code> order) {
  const Code size = Code(order.size);
  const std::vector<Code> position = inverse_order(order);
  std::vector<Code> parents(size, size), ancestors(size, size);
  for (Code j = 0; j < size; ++j) {
    for (Index e = matrix.begin(order[j]); e < matrix.end(order[j]); ++e) {
      for (Code i = position[matrix.indices[e]]; i < j;) {
        if (ancestors[i] == size) parents[i] = j;
        i = std::exchange(ancestors[i], j);
      }
    }
  }
  return parents;
}

// Makes every subtree contiguous, which changes no fill and lines up the columns of a panel.
inline void postorder(const std::vector<Code>& parents, Span<Code> order) {
  const Index size = order.size;
  std::vector<Code> counts(size + 1, 1), ends(size + 1, Code(size));
  for (Index j = 0; j < size; ++j) counts[parents[j]] += counts[j];
  const std::vector<Code> before(order.begin(), order.end());
  for (Index j = size - 1; j >= 0; --j) {
    ends[j] = ends[parents[j]] - 1;
    ends[parents[j]] -= counts[j];
    order[ends[j]] = before[j];
  }
}

// For a symmetric pattern with its diagonal. Panel s holds the ordered columns from starts[s] on,
// and the rows rows[indptr[s] .. indptr[s + 1]), its own columns first. Returns the number of
// panels, or 0 if `rows` is too short.
inline Index plan_cholesky(Pattern matrix, Span<Code> order, Span<Code> starts, Span<Code> indptr,
                           Span<Code> rows) {
  const Code size = Code(matrix.rows);
  require(size > 0 && matrix.cols == size && order.size == size && starts.size == size + 1 &&
              indptr.size == size + 1,
          "plan_cholesky: shapes do not match");
  constexpr Index widest = 192;
  minimum_degree_order(matrix, order);
  poll_interrupt();
  postorder(elimination_tree(matrix, order), order);
  const std::vector<Code> parents = elimination_tree(matrix, order);
  const std::vector<Code> position = inverse_order(order);

  // `front` lists the open panel's rows. Closed panels wait in a list at their parent column.
  std::vector<Code> front, added, marks(size, -1), waiting(size + 1, -1), next_waiting(size);
  Index panels = 0, zeros = 0;
  Code chain = 0;
  starts[0] = indptr[0] = 0;
  const auto close = [&](Code end) {
    if (indptr[panels] + Index(front.size()) > rows.size) return false;
    std::sort(front.begin(), front.end());
    std::copy(front.begin(), front.end(), rows.data + indptr[panels]);
    indptr[panels + 1] = indptr[panels] + Code(front.size());
    front.erase(front.begin(), front.begin() + (end - starts[panels]));
    starts[++panels] = end;
    zeros = 0;
    poll_interrupt();
    return true;
  };
  for (Code j = 0; j < size; ++j) {
    if (j > 0 && parents[j - 1] != j) {
      next_waiting[panels] = std::exchange(waiting[parents[j - 1]], Code(panels));
      if (!close(j)) return 0;
      front.clear();
      chain = j;
    }
    added.clear();
    const auto add = [&](Code row) {
      if (row >= j && std::exchange(marks[row], chain) != chain) added.push_back(row);
    };
    add(j);
    for (Index e = matrix.begin(order[j]); e < matrix.end(order[j]); ++e)
      add(position[matrix.indices[e]]);
    for (Code child = waiting[j]; child >= 0; child = next_waiting[child])
      std::for_each(rows.data + indptr[child], rows.data + indptr[child + 1], add);
    // A few stored zeros buy wider panels.
    const Index width = j - starts[panels];
    zeros += width * Index(added.size());
    if ((width == widest || zeros > 32 + width * Index(front.size()) / 8) && !close(j)) return 0;
    front.insert(front.end(), added.begin(), added.end());
  }
  return close(size) ? panels : 0;
}

}  // namespace lrcore
