// Short float32 summaries of rows, which bound their distances from below.
//
// With p a row's leading principal coordinates and r the length of the rest,
// a · b ≤ p_a · p_b + r_a r_b. A sketch holds that at several depths: each stage has some more
// coordinates, then its r. The last column is half the row's squared length.
#pragma once

#include "lrcore/graph/tile_search.hpp"

namespace lrcore {

// `depths` gives the number of coordinates up to the end of each stage.
inline Index sketch_width(Span<const Code> depths) {
  require(depths.size > 0 && depths[0] > 0 && std::is_sorted(depths.begin(), depths.end()),
          "a sketch's depths must rise");
  return depths[depths.size - 1] + depths.size + 1;
}

// `basis` has orthonormal rows. A row's bits may depend on its place in the block; bounds allow it.
template <class T>
void sketch_rows(Dense<const T> rows, Span<const T> centre, T scale, Dense<const float> basis,
                 Span<const Code> depths, Dense<float> out) {
  require(out.rows == rows.rows && out.cols == sketch_width(depths) && basis.cols == rows.cols &&
              basis.rows == depths[depths.size - 1],
          "sketch_rows: shapes do not match");
  struct Workspace {
    Buffer<float> centred, halves, coordinates;
  };
  const float slack = screening_slack(rows.cols);
  parallel_for_with<Workspace>(rows.rows, 256, [&](Index begin, Index end, Workspace& work) {
    const Index count = end - begin;
    const Dense<float> centred = scratch(work.centred, count, rows.cols);
    const Dense<float> coordinates = scratch(work.coordinates, count, basis.rows);
    const Span<float> halves{scratch(work.halves, 1, count).data, count};
    centre_rows(rows.row_range(begin, end), centre, scale, centred, halves);
    blas::gemm<float>(centred, blas::plain, basis, blas::transposed, coordinates);
    for (Index i = 0; i < count; ++i) {
      float* target = out.row(begin + i);
      float rest = 2 * halves[i] * (1 + slack);  // rounding must never shorten r
      for (Index stage = 0, done = 0; stage < depths.size; done = depths[stage++]) {
        const float* source = coordinates.row(i) + done;
        target = std::copy_n(source, depths[stage] - done, target);
        rest -= dot(source, source, depths[stage] - done);
        *target++ = std::sqrt(std::max(rest, 0.0f));
      }
      *target = halves[i];
    }
  });
}

}  // namespace lrcore
