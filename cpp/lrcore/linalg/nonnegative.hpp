// Non-negative least squares by coordinate descent (HALS), one problem per row w of `factors`:
//
//   minimise ½ wᵀ (gram + ridge_i I) w − targets_i · w   over w ≥ 0,
//
// from the given w, for at most `sweeps` sweeps. A row stops once a sweep moves it by no more than
// `tol` times its length, so its result does not depend on the other rows.
#pragma once

#include <limits>

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

// Rows lie across the lanes of this many packs, which share each entry of the Gram matrix.
inline constexpr int sweep_packs = 8;

// `w` and `targets` hold one problem per column.
template <class T>
void sweep_columns(Dense<const T> gram, const T* ridges, Dense<const T> targets, Index sweeps,
                   T tol, Dense<T> w) {
  constexpr Index width = sweep_packs * lanes<T>;
  const Pack<T> zero{};
  decltype(zero > zero) active[sweep_packs];
  std::fill_n(active, sweep_packs, zero == zero);
  for (bool moving = true; moving && sweeps > 0; --sweeps) {
    Pack<T> excess[sweep_packs] = {};
    for (Index j = 0; j < gram.rows; ++j) {
      Pack<T> slopes[sweep_packs];
      unroll<sweep_packs>([&](int p) { slopes[p] = load(targets.row(j) + p * lanes<T>); });
      for (Index l = 0; l < gram.rows; ++l) {
        const Pack<T> coupling = broadcast(gram(j, l));
        unroll<sweep_packs>(
            [&](int p) { slopes[p] -= coupling * load(w.data + l * width + p * lanes<T>); });
      }
      unroll<sweep_packs>([&](int p) {
        const Pack<T> old = load(w.row(j) + p * lanes<T>), ridge = load(ridges + p * lanes<T>);
        const Pack<T> curvature = ridge + gram(j, j);
        Pack<T> value = old + (slopes[p] - ridge * old) / curvature;
        value = ((value > zero) & (curvature > zero)) ? value : zero;
        value = active[p] ? value : old;
        excess[p] += (value - old) * (value - old) - tol * tol * value * value;
        store(w.row(j) + p * lanes<T>, value);
      });
    }
    moving = false;
    unroll<sweep_packs>([&](int p) { moving |= any_lane(active[p] &= excess[p] > zero); });
  }
}

// Empty `ridges` are zero.
template <class T>
void nonnegative_sweeps(Dense<const T> gram, Span<const T> ridges, Dense<const T> targets,
                        Index sweeps, T tol, Dense<T> factors) {
  const Index rank = factors.cols;
  require(gram.rows == rank && gram.cols == rank && targets.rows == factors.rows &&
              targets.cols == rank && (ridges.size == 0 || ridges.size == factors.rows),
          "nonnegative_sweeps: shapes do not match");
  constexpr Index width = sweep_packs * lanes<T>;
  const Index tile = round_up(rows_for_work(double(rank) * (rank + 16) * sweeps, 1 << 20), width);
  parallel_for_with<Buffer<T>>(factors.rows, tile, [&](Index begin, Index end, Buffer<T>& buffer) {
    const Dense<T> all = scratch(buffer, 2 * rank + 1, width);
    const Dense<T> w = all.row_range(0, rank), goals = all.row_range(rank, 2 * rank);
    for (Index top = begin; top < end; top += width) {
      const Index count = std::min(width, end - top);
      if (count < width) fill(all, 0);
      for (Index i = 0; i < count; ++i) {
        all(2 * rank, i) = ridges.size ? ridges[top + i] : 0;
        for (Index j = 0; j < rank; ++j) {
          w.data[j * width + i] = factors(top + i, j);
          goals.data[j * width + i] = targets(top + i, j);
        }
      }
      sweep_columns<T>(gram, all.row(2 * rank), goals, sweeps, tol, w);
      for (Index i = 0; i < count; ++i)
        for (Index j = 0; j < rank; ++j) factors(top + i, j) = w.data[j * width + i];
    }
  });
}

// The same where row i's Gram matrix is gram + weight · Σ_e b_e b_eᵀ, over the rows b_e of `basis`
// that row i of `cells` lists: its observed cells, or at a negative weight its missing ones.
template <class T>
void masked_nonnegative_sweeps(Dense<const T> gram, Span<const T> ridges, Dense<const T> targets,
                               Pattern cells, T weight, Dense<const T> basis, Index sweeps, T tol,
                               Dense<T> factors) {
  const Index rank = factors.cols;
  require(gram.rows == rank && gram.cols == rank && targets.rows == factors.rows &&
              targets.cols == rank && (ridges.size == 0 || ridges.size == factors.rows) &&
              cells.rows == factors.rows && cells.cols == basis.rows && basis.cols == rank,
          "masked_nonnegative_sweeps: shapes do not match");
  const Index tile = rows_for_work(cells, double(rank) * sweeps, 1 << 19);
  parallel_for_with<Buffer<T>>(factors.rows, tile, [&](Index begin, Index end, Buffer<T>& buffer) {
    std::vector<T> curvatures(rank);
    for (Index i = begin; i < end; ++i) {
      const Index count = round_up(cells.count(i), lanes<T>);
      const Dense<T> listed = scratch(buffer, rank + 1, count);
      T *w = factors.row(i), *fitted = listed.row(rank);
      const T ridge = ridges.size ? ridges[i] : 0;
      for (Index e = 0; e < cells.count(i); ++e) {
        const T* source = basis.row(cells.indices[cells.begin(i) + e]);
        for (Index j = 0; j < rank; ++j) listed(j, e) = source[j];
      }
      fill(listed.col_range(cells.count(i), count), 0);
      std::fill_n(fitted, count, T(0));
      for (Index j = 0; j < rank; ++j) {
        if (w[j] != 0) add_scaled(fitted, w[j], listed.row(j), count);
        const T own = gram(j, j) + weight * dot(listed.row(j), listed.row(j), count);
        // Where the missing cells take all of it, only rounding is left.
        curvatures[j] =
            ridge + (own > 32 * std::numeric_limits<T>::epsilon() * gram(j, j) ? own : 0);
      }
      T excess = 1;
      for (Index sweep = 0; sweep < sweeps && excess > 0; ++sweep) {
        excess = 0;
        for (Index j = 0; j < rank; ++j) {
          const T slope = targets(i, j) - ridge * w[j] - dot(gram.row(j), w, rank) -
                          weight * dot(listed.row(j), fitted, count);
          const T value = curvatures[j] > 0 ? std::max<T>(w[j] + slope / curvatures[j], 0) : 0;
          const T step = value - w[j];
          if (step != 0) add_scaled(fitted, step, listed.row(j), count);
          excess += step * step - tol * tol * value * value;
          w[j] = value;
        }
      }
    }
  });
}

}  // namespace lrcore
