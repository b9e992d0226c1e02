#pragma once

#include <cmath>
#include <limits>

#include "lrcore/core/parallel.hpp"

namespace lrcore {

template <class T>
bool all_finite(Span<const T> values) {
  return 0 == parallel_sum(values.size, 1 << 18, [&](Index begin, Index end) {
           int bad = 0;
           for (Index i = begin; i < end; ++i)
             bad |= !(std::abs(values[i]) <= std::numeric_limits<T>::max());
           return bad;
         });
}

}  // namespace lrcore
