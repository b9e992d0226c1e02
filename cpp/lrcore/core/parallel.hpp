// The only place that names OpenMP. Tiles depend on shapes alone and sums run in a fixed order, so
// results have the same bits at any thread count.
#pragma once

#include <omp.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <vector>

#include "lrcore/core/arrays.hpp"

namespace lrcore {

// Threads for kernels called from this thread; 0, outside any lrcore call, runs them serially.
inline thread_local int thread_limit = 0;

// Polled by the calling thread between tiles; throws to abandon the kernel.
inline void (*interrupt_hook)() = nullptr;

// OpenMP's own limit, which follows OMP_NUM_THREADS and threadpoolctl.
inline int default_threads() { return omp_get_max_threads(); }

// Under GCC's runtime a forked child would wait for ever on its parent's pool, so the pool is ended
// first. LLVM's restarts in the child (see backend.py), and ending it would end every thread's
// team.
inline void release_threads() {
#if !defined(KMP_VERSION_MAJOR)
  omp_pause_resource_all(omp_pause_hard);
#endif
}

inline void poll_interrupt() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next;
  if (!interrupt_hook || omp_get_thread_num() != 0 || Clock::now() < next) return;
  next = Clock::now() + std::chrono::milliseconds(50);
  interrupt_hook();
}

// Calls body(begin, end, workspace) for tiles of [0, size). Each thread makes one Workspace.
// A single tile runs without waking a thread. The first exception is rethrown outside the region.
template <class Workspace, class Body>
void parallel_for_with(Index size, Index tile, Body&& body) {
  tile = std::max<Index>(tile, 1);
  const Index tiles = ceil_div(size, tile);
  std::atomic<Index> next{0};
  std::atomic_flag failed;
  std::exception_ptr error;
  const auto work = [&] {
    try {
      Workspace workspace{};
      for (Index t = next++; t < tiles; t = next++) {
        body(t * tile, std::min(size, (t + 1) * tile), workspace);
        poll_interrupt();
      }
    } catch (...) {
      next = tiles;
      if (!failed.test_and_set()) error = std::current_exception();
    }
  };
  if (tiles > 1 && thread_limit > 1 && !omp_in_parallel()) {
    // The team keeps its size even with fewer tiles, because libgomp ends unused threads.
#pragma omp parallel num_threads(thread_limit)
    work();
  } else {
    work();
  }
  if (error) std::rethrow_exception(error);
}

// Calls body(begin, end) for tiles of [0, size).
template <class Body>
void parallel_for(Index size, Index tile, Body&& body) {
  parallel_for_with<char>(size, tile, [&](Index begin, Index end, char&) { body(begin, end); });
}

// Adds to `total` what body(begin, end, partial, workspace) adds to `partial` over tiles of
// [0, size). Tiles are dealt to a number of partial sums that depends on the shapes alone.
template <class Workspace, class Body>
void parallel_sum_with(Index size, Index tile, Span<double> total, Body&& body) {
  constexpr Index most_partial_entries = Index{1} << 23;
  tile = std::max<Index>(tile, 1);
  const Index tiles = ceil_div(size, tile);
  const Index stride = round_up(std::max<Index>(total.size, 1), 8);
  const Index parts = std::min(tiles, std::clamp<Index>(most_partial_entries / stride, 2, 32) & ~1);
  std::vector<Buffer<double>> partials(parts);
  // Rounds keep each task short, so that an interrupt need not wait for a whole part.
  constexpr Index tiles_per_task = 8;
  for (Index first = 0; first < tiles; first += parts * tiles_per_task) {
    const Index last = std::min(tiles, first + parts * tiles_per_task);
    parallel_for_with<Workspace>(parts, 1, [&](Index part, Index, Workspace& workspace) {
      partials[part].resize(stride);
      for (Index t = first + part; t < last; t += parts)
        body(t * tile, std::min(size, (t + 1) * tile), partials[part].data(), workspace);
    });
  }
  parallel_for(total.size, 1 << 14, [&](Index begin, Index end) {
    for (const auto& partial : partials)
      for (Index i = begin; i < end; ++i) total[i] += partial[i];
  });
}

// The sum of body(begin, end) over tiles of [0, size).
template <class Body>
double parallel_sum(Index size, Index tile, Body&& body) {
  double total = 0;
  parallel_sum_with<char>(size, tile, {&total, 1}, [&](Index begin, Index end, double* sum, char&) {
    *sum += body(begin, end);
  });
  return total;
}

// Rows per tile, such that a tile does about `work` units at `work_per_row` each.
inline Index rows_for_work(double work_per_row, double work = 1 << 18) {
  return std::max<Index>(1, Index(work / std::max(work_per_row, 1.0)));
}

// The same for a sparse matrix, at `work_per_entry` units for each stored entry.
inline Index rows_for_work(const Pattern& matrix, double work_per_entry, double work = 1 << 18) {
  const double entries_per_row = double(matrix.entries()) / double(std::max<Index>(matrix.rows, 1));
  return rows_for_work((entries_per_row + 1) * work_per_entry, work);
}

// The first row of each of `pieces` runs of rows with about equal work, and then the last's end.
inline std::vector<Index> balanced_bounds(const Pattern& pattern, Index pieces) {
  std::vector<Index> bounds(pieces + 1, pattern.rows);
  const double work = double(pattern.entries() + 4 * pattern.rows) / double(pieces);
  for (Index piece = 0, i = 0; piece < pieces; ++piece) {
    while (i < pattern.rows && double(pattern.begin(i) + 4 * i) < work * double(piece)) ++i;
    bounds[piece] = i;
  }
  return bounds;
}

}  // namespace lrcore
