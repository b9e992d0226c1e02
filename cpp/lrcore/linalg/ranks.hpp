// The places that a stable sort gives to a few integers.
#pragma once

#include <numeric>

#include "lrcore/core/simd.hpp"

namespace lrcore {

// Short runs are ranked by counting, which takes whole registers and has no branch to guess.
class Ranks {
 public:
  // The rank of each of key(0), …, key(count − 1). They last until the next call.
  template <class Key>
  const Code* of(Index count, Key&& key) {
    constexpr Index width = lanes<Code>, most_counted = 64 * width;
    Code* const keys = scratch(keys_, 1, round_up(count, width)).data;
    Code* const ranks = scratch(ranks_, 1, round_up(count, width)).data;
    for (Index at = 0; at < count; ++at) keys[at] = key(at);
    if (count > most_counted) {
      order_.resize(count);
      std::iota(order_.begin(), order_.end(), 0);
      std::stable_sort(order_.begin(), order_.end(),
                       [&](Code a, Code b) { return keys[a] < keys[b]; });
      for (Code rank = 0; rank < count; ++rank) ranks[order_[rank]] = rank;
      return ranks;
    }
    Pack<Code> lane{};
    for (int l = 0; l < width; ++l) lane[l] = l;
    for (Code first = 0; first < count; first += width) {
      const Pack<Code> own = load(keys + first);
      const Index last = std::min(count, first + width);
      Pack<Code> below{};  // a comparison that holds is −1
      for (Code at = 0; at < first; ++at) below -= keys[at] <= own;
      for (Code at = first; at < last; ++at)
        below -= (keys[at] < own) | ((keys[at] == own) & (at - first < lane));
      for (Index at = last; at < count; ++at) below -= keys[at] < own;
      store(ranks + first, below);
    }
    return ranks;
  }

 private:
  Buffer<Code> keys_, ranks_, order_;
};

}  // namespace lrcore
