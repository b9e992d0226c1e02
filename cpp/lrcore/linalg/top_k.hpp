// The k largest of a stream of scores. Ties go to the lower index, whatever the order of arrival.
#pragma once

#include <limits>

#include "lrcore/core/simd.hpp"

namespace lrcore {

template <class T>
class TopK {
 public:
  struct Entry {
    T score;
    Code index;
  };

  void reset(Index k) {
    k_ = k;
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

  // Once full, the entries are a heap with the worst at its root.
  void insert(Entry entry) {
    if (Index(entries_.size()) < k_) {
      entries_.push_back(entry);
      if (Index(entries_.size()) < k_) return;
      std::make_heap(entries_.begin(), entries_.end(), better);
    } else {
      if (k_ == 0 || !better(entry, entries_[0])) return;
      Index hole = 0;
      for (Index child = 1; child < k_; hole = child, child = 2 * child + 1) {
        child += child + 1 < k_ && better(entries_[child], entries_[child + 1]);
        if (!better(entry, entries_[child])) break;
        entries_[hole] = entries_[child];
      }
      entries_[hole] = entry;
    }
    threshold_ = entries_[0].score;
  }

  std::vector<Entry> entries_;
  Index k_ = 0;
  T threshold_ = 0;
};

}  // namespace lrcore
