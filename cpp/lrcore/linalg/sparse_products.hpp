// Sparse × dense and sampled dense × dense products. Fastest at widths that are multiples of 8.
#pragma once

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

// out = Σ_e weights[e] · dense.row(indices[e]) + keep · out, summed in registers. The last pack is
// moved left to end with the row, so a ragged width needs no scalar tail. No packs: under one wide.
template <int Packs, class T>
[[gnu::always_inline]] inline void combine_panel(const Code* indices, const T* weights, Index count,
                                                 Dense<const T> dense, T keep, T* out) {
  if constexpr (Packs == 0) {
    for (Index j = 0; j < dense.cols; ++j) {
      T sum = 0;
      for (Index e = 0; e < count; ++e) sum += weights[e] * dense(indices[e], j);
      out[j] = keep == 0 ? sum : sum + keep * out[j];
    }
  } else {
    const auto at = [&](int p) { return p == Packs - 1 ? dense.cols - lanes<T> : p * lanes<T>; };
    // A narrow panel takes two entries at a time, to hide the latency of the additions.
    constexpr int chains = Packs <= 4 ? 2 : 1;
    Pack<T> sums[chains][Packs] = {};
    const auto add = [&](int chain, Index e) {
      const T* source = dense.row(indices[e]);
      const Pack<T> weight = broadcast(weights[e]);
      unroll<Packs>([&](int p) { sums[chain][p] += weight * load(source + at(p)); });
    };
    Index e = 0;
    for (; e + chains <= count; e += chains) unroll<chains>([&](int c) { add(c, e + c); });
    if (e < count) add(0, e);
    if (chains > 1) unroll<Packs>([&](int p) { sums[0][p] += sums[chains - 1][p]; });
    if (keep != 0) unroll<Packs>([&](int p) { sums[0][p] += keep * load(out + at(p)); });
    unroll<Packs>([&](int p) { store(out + at(p), sums[0][p]); });
  }
}

// sparse_multiply on one thread, for the rows [begin, end) of `sparse` and the first ones of `out`.
template <class T>
[[gnu::noinline]] void multiply_rows(Csr<T> sparse, Index begin, Index end, Dense<const T> dense,
                                     T keep, Dense<T> out) {
  constexpr int most_packs = 14, widest = most_packs * lanes<T>;
  for (Index left = 0, right; left < dense.cols; left = right) {
    // No panel is left narrower than a pack.
    right =
        dense.cols - left <= widest ? dense.cols : std::min(left + widest, dense.cols - lanes<T>);
    const Dense<const T> panel = dense.col_range(left, right);
    const auto visit = [&](auto packs) {
      for (Index i = begin; i < end; ++i)
        combine_panel<packs>(sparse.indices + sparse.begin(i), sparse.values + sparse.begin(i),
                             sparse.count(i), panel, keep, out.row(i - begin) + left);
    };
    panel.cols < lanes<T> ? visit(std::integral_constant<int, 0>{})
                          : with_constant<most_packs>(ceil_div(panel.cols, lanes<T>), visit);
  }
}

// out = Σ_e weights[e] · dense.row(indices[e])
template <class T>
void combine_rows(const Code* indices, const T* weights, Index count, Dense<const T> dense,
                  T* out) {
  const Code bounds[] = {0, Code(count)};
  multiply_rows<T>({{bounds, indices, 1, dense.rows}, weights}, 0, 1, dense, 0,
                   {out, 1, dense.cols, dense.cols});
}

// out = sparse · dense + keep · out
template <class T>
void sparse_multiply(Csr<T> sparse, Dense<const T> dense, T keep, Dense<T> out) {
  require(sparse.cols == dense.rows && out.rows == sparse.rows && out.cols == dense.cols,
          "sparse_multiply: shapes do not match");
  const Index tile = rows_for_work(sparse, dense.cols + 8, 1 << 17);
  parallel_for(sparse.rows, tile, [&](Index begin, Index end) {
    multiply_rows(sparse, begin, end, dense, keep, out.row_range(begin, end));
  });
}

// out[e] = vector · dense.row(indices[e]), four at a time so that `vector` is loaded once for them.
template <class T>
void dot_rows(const T* vector, Dense<const T> dense, const Code* indices, Index count, T* out) {
  const Index whole = dense.cols / lanes<T> * lanes<T>;
  Index e = 0;
  for (; e + 4 <= count; e += 4) {
    const T* rows[4];
    Pack<T> sums[4] = {};
    unroll<4>([&](int r) { rows[r] = dense.row(indices[e + r]); });
    for (Index j = 0; j < whole; j += lanes<T>) {
      const Pack<T> part = load(vector + j);
      unroll<4>([&](int r) { sums[r] += part * load(rows[r] + j); });
    }
    T totals[4];
    unroll<4>([&](int r) { totals[r] = sum_lanes(sums[r]); });
    for (Index j = whole; j < dense.cols; ++j)
      unroll<4>([&](int r) { totals[r] += vector[j] * rows[r][j]; });
    unroll<4>([&](int r) { out[e + r] = totals[r]; });
  }
  for (; e < count; ++e) out[e] = dot(vector, dense.row(indices[e]), dense.cols);
}

// The entries of left · rightᵀ at `pattern`, in its order.
template <class T>
void sampled_products(Pattern pattern, Dense<const T> left, Dense<const T> right, Span<T> out) {
  require(left.rows == pattern.rows && right.rows == pattern.cols && left.cols == right.cols &&
              out.size == pattern.entries(),
          "sampled_products: shapes do not match");
  parallel_for(pattern.rows, rows_for_work(pattern, left.cols + 8), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i)
      dot_rows(left.row(i), right, pattern.indices + pattern.begin(i), pattern.count(i),
               out.data + pattern.begin(i));
  });
}

// out[e] = left[rows[e]] · right[columns[e]], or 0 where either number is negative.
template <class T>
void pair_products(Span<const Code> rows, Span<const Code> columns, Dense<const T> left,
                   Dense<const T> right, Span<T> out) {
  require(rows.size == out.size && columns.size == out.size && left.cols == right.cols,
          "pair_products: shapes do not match");
  parallel_for(out.size, rows_for_work(left.cols + 8), [&](Index begin, Index end) {
    for (Index e = begin; e < end; ++e) {
      require(rows[e] < left.rows && columns[e] < right.rows, "pair_products: index out of range");
      const bool known = rows[e] >= 0 && columns[e] >= 0;
      out[e] = known ? dot(left.row(rows[e]), right.row(columns[e]), left.cols) : 0;
    }
  });
}

}  // namespace lrcore
