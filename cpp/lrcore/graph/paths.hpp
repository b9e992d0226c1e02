// Shortest paths from many sources.
//
// Where paths have few hops, Bellman–Ford sweeps serve a cache line of sources at once and need no
// queue. Elsewhere Dijkstra's method takes over. Both end at the same bits.
#pragma once

#include <array>
#include <bit>
#include <limits>

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

template <class T>
inline constexpr Index sources_at_once = 64 / sizeof(T);

// Shortens row i's line of distances through its neighbours, and says whether any changed.
template <class T>
[[gnu::always_inline]] inline bool relax(const Csr<T>& graph, Index i, T* distances) {
  constexpr int packs = sources_at_once<T> / lanes<T>;
  T* own = distances + i * sources_at_once<T>;
  Pack<T> best[packs];
  unroll<packs>([&](int p) { best[p] = load(own + p * lanes<T>); });
  for (Index e = graph.begin(i); e < graph.end(i); ++e) {
    const T* neighbor = distances + graph.indices[e] * sources_at_once<T>;
    unroll<packs>([&](int p) {
      const Pack<T> through = load(neighbor + p * lanes<T>) + graph.values[e];
      best[p] = through < best[p] ? through : best[p];
    });
  }
  bool changed = false;
  unroll<packs>([&](int p) {
    changed |= any_lane(best[p] < load(own + p * lanes<T>));
    store(own + p * lanes<T>, best[p]);
  });
  return changed;
}

// Sweeps in alternating directions, which suits rows in breadth-first order. Gives up, with false,
// once Dijkstra's method would have been done.
template <class T>
bool sweep_paths(const Csr<T>& graph, Span<const Code> sources, T* lines) {
  std::fill_n(lines, graph.rows * sources_at_once<T>, std::numeric_limits<T>::infinity());
  // Not char, which the compiler must assume to alias everything.
  std::vector<std::int16_t> stale(graph.rows);
  const auto wake_neighbors = [&](Index i) {
    for (Index e = graph.begin(i); e < graph.end(i); ++e) stale[graph.indices[e]] = true;
  };
  for (Index s = 0; s < sources.size; ++s) {
    lines[sources[s] * sources_at_once<T> + s] = 0;
    wake_neighbors(sources[s]);
  }
  Index budget = 3 * sources_at_once<T> * graph.rows;
  for (bool forward = true; budget > 0; forward = !forward) {
    const Index before = budget;
    for (Index step = 0; step < graph.rows; ++step) {
      const Index i = forward ? step : graph.rows - 1 - step;
      if (!std::exchange(stale[i], false)) continue;
      --budget;
      if (relax(graph, i, lines)) wake_neighbors(i);
    }
    if (budget == before) return true;
    budget -= graph.rows / 16;
    poll_interrupt();
  }
  return false;
}

// Dijkstra's method with a radix heap: bucket b holds the rows whose distance first differs from
// the last one taken at bit b − 1. Non-negative floats sort as their bits do.
template <class T>
void dijkstra(const Csr<T>& graph, Code source, std::vector<T>& distances) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  struct Entry {
    Bits key;
    Code row;
  };
  std::array<std::vector<Entry>, 64> buckets;
  std::uint64_t filled = 0;
  Bits last = 0;
  const auto push = [&](Entry entry) {
    const int bucket = std::bit_width(Bits(entry.key ^ last));
    buckets[bucket].push_back(entry);
    filled |= std::uint64_t{1} << bucket;
  };
  distances.assign(graph.rows, std::numeric_limits<T>::infinity());
  distances[source] = 0;
  push({0, source});
  for (std::vector<Entry> taken; filled; taken.clear()) {
    taken.swap(buckets[std::countr_zero(filled)]);
    filled &= filled - 1;
    last = taken[0].key;
    for (const Entry& entry : taken) last = std::min(last, entry.key);
    // A few rows are scanned out of order, since the rare second scan costs less than sorting.
    const bool few = taken.size() <= 16;
    for (const Entry& entry : taken) {
      const T distance = std::bit_cast<T>(entry.key);
      if (distance > distances[entry.row]) continue;
      if (!few && entry.key != last) {
        push(entry);
        continue;
      }
      for (Index e = graph.begin(entry.row), end = graph.end(entry.row); e < end; ++e) {
        const Code neighbor = graph.indices[e];
        if (const T through = distance + graph.values[e]; through < distances[neighbor])
          push({std::bit_cast<Bits>(distances[neighbor] = through), neighbor});
      }
    }
  }
}

// out(places[i], s) = the length of the shortest path from sources[s] to i, or ∞. `graph` is
// symmetric, and its lengths are not negative.
template <class T>
void shortest_paths(Csr<T> graph, Span<const Code> sources, Span<const Code> places, Dense<T> out) {
  require(graph.rows == graph.cols && places.size == graph.rows && out.cols == sources.size,
          "shortest_paths: shapes do not match");
  for (const Code source : sources)
    require(source >= 0 && source < graph.rows, "shortest_paths: no such source");
  for (const Code place : places)
    require(place >= 0 && place < out.rows, "shortest_paths: no such place");
  constexpr Index width = sources_at_once<T>;
  std::atomic<bool> sweeps_pay{true};
  parallel_for_with<Buffer<T>>(sources.size, width, [&](Index begin, Index end, Buffer<T>& lines) {
    lines.resize(graph.rows * width);
    if (!sweeps_pay || !sweep_paths(graph, {&sources[begin], end - begin}, lines.data())) {
      sweeps_pay = false;
      std::vector<T> distances;
      for (Index s = begin; s < end; ++s) {
        dijkstra(graph, sources[s], distances);
        for (Index i = 0; i < graph.rows; ++i) lines[i * width + s - begin] = distances[i];
        poll_interrupt();
      }
    }
    for (Index i = 0; i < graph.rows; ++i)
      std::copy_n(&lines[i * width], end - begin, out.row(places[i]) + begin);
  });
}

// out(i, s) = min over the edges (i, j) of their length + known(j, s).
template <class T>
void extend_paths(Csr<T> edges, Dense<const T> known, Dense<T> out) {
  require(edges.cols == known.rows && out.rows == edges.rows && out.cols == known.cols,
          "extend_paths: shapes do not match");
  parallel_for(edges.rows, rows_for_work(edges, out.cols), [&](Index begin, Index end) {
    fill(out.row_range(begin, end), std::numeric_limits<T>::infinity());
    for (Index i = begin; i < end; ++i) {
      for (Index e = edges.begin(i); e < edges.end(i); ++e) {
        const T length = edges.values[e], *neighbor = known.row(edges.indices[e]);
        for (Index s = 0; s < out.cols; ++s) out(i, s) = std::min(out(i, s), length + neighbor[s]);
      }
    }
  });
}

}  // namespace lrcore
