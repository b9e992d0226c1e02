// Building, checking and transposing CSR matrices, by threaded and stable counting sorts.
#pragma once

#include <atomic>
#include <utility>

#include "lrcore/core/parallel.hpp"

namespace lrcore {

// Sorts `size` entries by key, keeping their order within a key, and writes each key's start to
// `indptr`. place(begin, end, cursors) must move entry e to position cursors[keys[e]]++.
template <class Place>
void counting_sort(const Code* keys, Index size, Span<Code> indptr, Place&& place) {
  const Index n_keys = indptr.size - 1;
  // A stable sort has one answer, so the split may follow the thread count.
  const Index wanted = std::max<Index>(thread_limit, size >> 23);
  const Index parts =
      std::clamp<Index>(size / std::max<Index>(n_keys, 1 << 15), 1, wanted + !wanted);
  const Index tile = std::max<Index>(ceil_div(size, parts), 1);
  std::vector<Buffer<Code>> cursors(parts, Buffer<Code>(n_keys));
  parallel_for(size, tile, [&](Index begin, Index end) {
    Code* counts = cursors[begin / tile].data();
    for (Index e = begin; e < end; ++e) {
      require(keys[e] >= 0 && keys[e] < n_keys, "an index lies outside the matrix");
      ++counts[keys[e]];
    }
  });
  Code total = 0;
  for (Index key = 0; key < n_keys; ++key) {
    indptr[key] = total;
    for (auto& part : cursors) total += std::exchange(part[key], total);
  }
  indptr[n_keys] = total;
  parallel_for(size, tile,
               [&](Index begin, Index end) { place(begin, end, cursors[begin / tile].data()); });
}

// Groups (row, column, value) triples by row, in their given order.
template <class T>
void group_by_row(Span<const Code> rows, Span<const Code> columns, Span<const T> values,
                  Span<Code> indptr, Span<Code> indices, Span<T> data) {
  const Index size = rows.size;
  require(columns.size == size && values.size == size && indices.size == size &&
              data.size == size && indptr.size > 0,
          "group_by_row: shapes do not match");
  counting_sort(rows.data, size, indptr, [&](Index begin, Index end, Code* cursors) {
    for (Index e = begin; e < end; ++e) {
      const Code position = cursors[rows[e]]++;
      indices[position] = columns[e];
      data[position] = values[e];
    }
  });
}

// The rows of `matrix` need not be sorted; those of the result are, with repeats in their order.
template <class T>
void transpose(Csr<T> matrix, Span<Code> indptr, Span<Code> indices, Span<T> data) {
  const Index size = matrix.entries();
  require(indptr.size == matrix.cols + 1 && indices.size == size && data.size == size,
          "transpose: shapes do not match");
  counting_sort(matrix.indices, size, indptr, [&](Index begin, Index end, Code* cursors) {
    Index row =
        std::upper_bound(matrix.indptr, matrix.indptr + matrix.rows, begin) - matrix.indptr - 1;
    for (Index e = begin; e < end; ++row) {
      for (const Index stop = std::min(end, matrix.end(row)); e < stop; ++e) {
        const Code position = cursors[matrix.indices[e]]++;
        indices[position] = Code(row);
        data[position] = matrix.values[e];
      }
    }
  });
}

// 0 if every row is strictly increasing, 1 if sorted with repeats, 2 if unsorted.
// Throws if a pointer or an index lies outside the matrix.
inline int disorder(Pattern matrix) {
  std::atomic<bool> repeats{false}, unsorted{false};
  parallel_for(matrix.rows, rows_for_work(matrix, 1), [&](Index begin, Index end) {
    int equal = 0, falling = 0, outside = 0;
    for (Index i = begin; i < end; ++i) {
      const Index first = matrix.begin(i), last = matrix.end(i);
      require(0 <= first && first <= last && last <= matrix.entries(),
              "the sparse matrix's row pointers are out of order");
      for (Index e = first; e < last; ++e)
        outside |= std::uint32_t(matrix.indices[e]) >= std::uint32_t(matrix.cols);
      for (Index e = first + 1; e < last; ++e) {
        equal |= matrix.indices[e] == matrix.indices[e - 1];
        falling |= matrix.indices[e] < matrix.indices[e - 1];
      }
    }
    require(!outside, "an index lies outside the matrix");
    if (equal) repeats = true;
    if (falling) unsorted = true;
  });
  return unsorted ? 2 : int(repeats);
}

}  // namespace lrcore
