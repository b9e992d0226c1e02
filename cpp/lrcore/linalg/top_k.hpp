// The k largest of a stream of scores. Ties go to the lower index, whatever the order of arrival.
#pragma once

#include <limits>

#include "lrcore/core/simd.hpp"

namespace lrcore {

// At most `most` indices of one group. An index of group −1 is free, as all are without `groups`.
struct Caps {
  const Code* groups = nullptr;
  Index most = 0;

  bool admits(Code index, const Code* chosen, Index count) const {
    if (!groups || groups[index] < 0) return true;
    return std::count_if(chosen, chosen + count,
                         [&](Code other) { return groups[other] == groups[index]; }) < most;
  }
};

// Under caps, the result is that of going down all scores and skipping what a full group has.
template <class T>
class TopK {
 public:
  struct Entry {
    T score;
    Code index;
  };

  void reset(Index k, Caps caps = {}) {
    k_ = k;
    caps_ = caps;
    entries_.clear();
    threshold_ = k > 0 ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::infinity();
  }

  // No lower score can enter. −∞ and NaN never do.
  T threshold() const { return threshold_; }

  void offer(T score, Code index) {
    if (score >= threshold_) insert({score, index});
  }

  // Offers scores[j] as index first + j, if admit(first + j). Most are rejected a register at a
  // time.
  template <class Admit>
  void scan(const T* scores, Index count, Index first, Admit&& admit) {
    constexpr int width = lanes<T>;
    const auto offer_range = [&](Index begin, Index end) {
      for (Index j = begin; j < end; ++j)
        if (scores[j] >= threshold_ && admit(first + j)) insert({scores[j], Code(first + j)});
    };
    Index j = 0;
    for (; j + 4 * width <= count; j += 4 * width) {
      const Pack<T> floor = broadcast(threshold_);
      const auto passes = [&](int p) { return load(scores + j + p * width) >= floor; };
      if (!any_lane((passes(0) | passes(1)) | (passes(2) | passes(3)))) continue;
      for (int p = 0; p < 4; ++p)
        if (any_lane(passes(p))) offer_range(j + p * width, j + (p + 1) * width);
    }
    offer_range(j, count);
  }

  // Best first. Ends the stream: call reset before offering more.
  const std::vector<Entry>& sorted() {
    std::sort(entries_.begin(), entries_.end(), better);
    return entries_;
  }

 private:
  static constexpr auto better = [](const Entry& a, const Entry& b) {
    return (a.score > b.score) | ((a.score == b.score) & (a.index < b.index));
  };

  // If the entry's group is full, the place of its worst member; otherwise −1.
  Index rival_in_group(Code index) const {
    const Code group = caps_.groups[index];
    Index members = 0, worst = -1;
    if (group < 0) return -1;
    for (const Entry& entry : entries_) members += caps_.groups[entry.index] == group;
    if (members < caps_.most) return -1;
    for (Index j = 0; j < Index(entries_.size()); ++j)
      if (caps_.groups[entries_[j].index] == group &&
          (worst < 0 || better(entries_[worst], entries_[j])))
        worst = j;
    return worst;
  }

  // Once full, the entries are a heap with the worst at its root.
  void insert(Entry entry) {
    const Index rival = caps_.groups ? rival_in_group(entry.index) : -1;
    if (Index(entries_.size()) < k_) {
      if (rival >= 0) {
        if (better(entry, entries_[rival])) entries_[rival] = entry;
        return;
      }
      entries_.push_back(entry);
      if (Index(entries_.size()) < k_) return;
      std::make_heap(entries_.begin(), entries_.end(), better);
    } else {
      Index hole = std::max<Index>(rival, 0);
      if (k_ == 0 || !better(entry, entries_[hole])) return;
      for (Index child = 2 * hole + 1; child < k_; hole = child, child = 2 * child + 1) {
        child += child + 1 < k_ && better(entries_[child], entries_[child + 1]);
        if (!better(entry, entries_[child])) break;
        entries_[hole] = entries_[child];
      }
      entries_[hole] = entry;
    }
    threshold_ = entries_[0].score;
  }

  std::vector<Entry> entries_;
  Caps caps_;
  Index k_ = 0;
  T threshold_ = 0;
};

}  // namespace lrcore
