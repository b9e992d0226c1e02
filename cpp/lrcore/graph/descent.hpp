// Approximate neighbours by NN-descent (Dong, Charikar and Li 2011): rows that share a neighbour
// are compared with one another.
//
// A round offers pairs that depend only on the lists before it, and a list keeps the best of all
// offers in whatever order they come. So the result is the same at any thread count.
#pragma once

#include <atomic>
#include <thread>

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/random.hpp"
#include "lrcore/graph/distance.hpp"
#include "lrcore/graph/neighbor_lists.hpp"

namespace lrcore {

// Compares groups of points, and enters the pairs in lists that threads share.
class Joiner {
 public:
  Joiner(Dense<const float> points, NeighborLists<float> lists)
      : points_(points), lists_(lists), shared_(points.rows) {
    lists.check(points.rows);
    require(points.cols % lanes<float> == 0 && lists.first_row == 0,
            "descent needs whole registers of columns, and one block of rows");
    for (Index i = 0; i < points.rows; ++i)
      shared_[i].radius.store(lists.radius(i), std::memory_order_relaxed);
  }

  // Each of the first `fresh` members against all that follow it.
  void join(const Code* members, Index fresh, Index count) {
    for (Index i = 0; i < fresh; i += 2)
      for (Index j = i + 1; j < count; j += 4) {
        const float *left[2], *right[4];
        unroll<2>([&](int a) { left[a] = points_.row(members[std::min(i + a, count - 1)]); });
        unroll<4>([&](int b) { right[b] = points_.row(members[std::min(j + b, count - 1)]); });
        Pack<float> sums[2][4] = {};
        for (Index c = 0; c < points_.cols; c += lanes<float>)
          unroll<4>([&](int b) {
            unroll<2>([&](int a) {
              const Pack<float> gap = load(left[a] + c) - load(right[b] + c);
              sums[a][b] += gap * gap;
            });
          });
        float distances[2][4];
        unroll<8>([&](int at) { distances[at / 4][at % 4] = sum_lanes(sums[at / 4][at % 4]); });
        for (Index a = i; a < std::min(i + 2, fresh); ++a)
          for (Index b = std::max(j, a + 1); b < std::min(j + 4, count); ++b) {
            offer(members[a], distances[a - i][b - j], members[b]);
            offer(members[b], distances[a - i][b - j], members[a]);
          }
      }
  }

 private:
  struct Shared {
    std::atomic<float> radius;
    std::atomic_flag busy;
  };

  void offer(Index to, float distance, Code row) {
    Shared& shared = shared_[to];
    if (distance > shared.radius.load(std::memory_order_relaxed)) return;
    while (shared.busy.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
    if (!lists_.holds(to, row) && lists_.offer(to, distance, row))
      shared.radius.store(lists_.radius(to), std::memory_order_relaxed);
    shared.busy.clear(std::memory_order_release);
  }

  Dense<const float> points_;
  NeighborLists<float> lists_;
  std::vector<Shared> shared_;
};

// Compares all pairs within each run of `leaf` rows of `order`; the last run reaches back to be
// full.
inline void join_leaves(Dense<const float> points, Span<const Code> order, Index leaf,
                        NeighborLists<float> lists) {
  require(order.size == points.rows && 0 < leaf && leaf <= points.rows,
          "join_leaves: shapes do not match");
  Joiner joiner(points, lists);
  const Index tile = rows_for_work(leaf * leaf * points.cols, 1 << 22);
  parallel_for(ceil_div(points.rows, leaf), tile, [&](Index begin, Index end) {
    for (Index l = begin; l < end; ++l)
      joiner.join(order.data + std::min(l * leaf, points.rows - leaf), leaf, leaf);
  });
}

// One round. `joined` holds the lists that the last round started from, and is brought up to date;
// only entries that are new since then bring new pairs. Returns how many there were.
inline Index descend(Dense<const float> points, Dense<Code> joined, std::uint64_t seed,
                     NeighborLists<float> lists) {
  Joiner joiner(points, lists);
  const Index n = points.rows, k = lists.length();
  require(joined.rows == n && joined.cols == k, "descend: shapes do not match");
  std::vector<char> is_fresh(n * k);
  const double changes = parallel_sum(n, rows_for_work(k * k), [&](Index begin, Index end) {
    Index count = 0;
    for (Index i = begin; i < end; ++i) {
      for (Index e = 0; e < k; ++e) {
        require(0 <= lists.indices(i, e) && lists.indices(i, e) < n,
                "distances between these rows overflow; rescale them");
        count += is_fresh[i * k + e] = !contains(joined.row(i), k, lists.indices(i, e));
      }
      std::copy_n(lists.indices.row(i), k, joined.row(i));
    }
    return double(count);
  });

  // Up to k of the rows that list each row, by reservoir sampling, since hubs have thousands.
  struct Link {
    Code row : 31;
    unsigned fresh : 1;
  };
  require(n < 1 << 30, "the approximate search takes fewer than 2^30 rows");
  std::vector<Link> incoming(n * k);
  std::vector<Code> seen(n);
  parallel_for(n, ceil_div(n, std::max<Index>(thread_limit, 1 + n * k / (1 << 25))),
               [&](Index begin, Index end) {
                 for (Index i = 0; i < n; ++i)
                   for (Index e = 0; e < k; ++e) {
                     const Index target = joined(i, e);
                     if (target < begin || target >= end) continue;
                     const Index count = seen[target]++;
                     const Index place =
                         count < k ? count : Random(seed, i * k + e).below(count + 1);
                     if (place < k)
                       incoming[target * k + place] = {Code(i), unsigned(is_fresh[i * k + e])};
                   }
               });

  const Index tile = rows_for_work(k * k * points.cols, 1 << 23);
  parallel_for_with<std::vector<Code>>(
      n, tile, [&](Index begin, Index end, std::vector<Code>& members) {
        for (Index i = begin; i < end; ++i) {
          const auto gather = [&](bool fresh) {
            for (Index e = 0; e < k; ++e)
              if (is_fresh[i * k + e] == fresh) members.push_back(joined(i, e));
            for (Index e = 0; e < std::min<Index>(seen[i], k); ++e) {
              const Link link = incoming[i * k + e];
              if (link.fresh == fresh && !contains(joined.row(i), k, link.row))
                members.push_back(link.row);
            }
            return Index(members.size());
          };
          members.clear();
          if (const Index fresh = gather(true)) {
            const Index count = gather(false);
            for (const Code member : members) {
              __builtin_prefetch(points.row(member));
              lists.prefetch(member);
            }
            joiner.join(members.data(), fresh, count);
          }
        }
      });
  return Index(changes);
}

// Offers row order[i] its candidates order[candidates(i, ·)], at their true distances.
template <class T>
void rank_candidates(Dense<const T> rows, Span<const Code> order, Dense<const Code> candidates,
                     NeighborLists<T> lists) {
  lists.check(rows.rows);
  require(order.size == rows.rows && candidates.rows == rows.rows,
          "rank_candidates: shapes do not match");
  parallel_for(rows.rows, rows_for_work(rows.cols * candidates.cols, 1 << 21),
               [&](Index begin, Index end) {
                 for (Index i = begin; i < end; ++i)
                   for (Index e = 0; e < candidates.cols; ++e) {
                     const Index row = order[candidates(i, e)];
                     lists.offer(order[i], squared_distance(rows, order[i], rows, row), row);
                   }
               });
}

}  // namespace lrcore
