// Fading sums over runs of a user's baskets, as the rows of a sparse matrix.
#pragma once

#include "lrcore/core/parallel.hpp"
#include "lrcore/linalg/ranks.hpp"

namespace lrcore {

// Basket b holds items[starts[b] .. starts[b + 1]), each at the weight scales[b]. Row r gets one
// entry for each event of the baskets [begins[r], ends[r]), faded by fades[distance to nearest[r]].
// They go to `columns` and `values` from places[r] on, ordered by item, which `shift` is added to.
inline void window_terms(Span<const Index> starts, Span<const Code> items, Span<const Index> begins,
                         Span<const Index> ends, Span<const Index> nearest, Span<const float> fades,
                         Span<const float> scales, Code shift, Span<const Index> places,
                         Span<Code> columns, Span<float> values) {
  require(starts.size == scales.size + 1 && starts[scales.size] == items.size &&
              ends.size == begins.size && nearest.size == begins.size &&
              places.size == begins.size && values.size == columns.size,
          "window_terms: shapes do not match");
  parallel_for_with<Ranks>(begins.size, 1024, [&](Index begin, Index end, Ranks& ranks) {
    for (Index r = begin; r < end; ++r) {
      require(0 <= begins[r] && begins[r] <= ends[r] && ends[r] < starts.size,
              "window_terms: a basket is out of range");
      const Index first = starts[begins[r]], count = starts[ends[r]] - first;
      require(places[r] >= 0 && places[r] + count <= columns.size, "window_terms: no room");
      const Code* rank = ranks.of(count, [&](Index e) { return items[first + e]; });
      for (Index basket = begins[r]; basket < ends[r]; ++basket) {
        const Index distance = std::abs(basket - nearest[r]);
        require(distance < fades.size, "window_terms: a window is too long");
        for (Index e = starts[basket]; e < starts[basket + 1]; ++e) {
          const Index at = places[r] + rank[e - first];
          columns[at] = items[e] + shift, values[at] = fades[distance] * scales[basket];
        }
      }
    }
  });
}

}  // namespace lrcore
