// Which cells a sparse matrix stores.
#pragma once

#include "lrcore/core/arrays.hpp"
#include "lrcore/core/parallel.hpp"

namespace lrcore {

// A cell outside the matrix is not stored.
inline void flag_stored(Pattern matrix, Span<const Code> rows, Span<const Code> columns,
                        Span<bool> flags) {
  require(columns.size == rows.size && flags.size == rows.size, "flag_stored: sizes do not match");
  parallel_for(rows.size, 1 << 15, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      const Index row = rows[k];
      Index count = 0 <= row && row < matrix.rows ? matrix.count(row) : 0;
      flags[k] = false;
      if (!count) continue;
      // Bisection without branches, half of which would be mispredicted.
      const Code* first = matrix.indices + matrix.begin(row);
      for (; count > 1; count -= count / 2) first += (first[count / 2] <= columns[k]) * (count / 2);
      flags[k] = *first == columns[k];
    }
  });
}

}  // namespace lrcore
