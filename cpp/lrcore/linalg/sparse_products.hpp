// Sparse × dense and sampled dense × dense products. Fastest at widths that are multiples of 8.
#pragma once

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

// `Lanes` values of T in one register. Rows narrower than a whole register take a part of one.
template <class T, int Lanes>
struct PartPack {
  using Type = typename PackOf<T, Lanes * sizeof(T)>::type;
  static constexpr int size = Lanes;

  [[gnu::always_inline]] static Type load(const T* source) {
    Type pack;
    std::memcpy(&pack, source, sizeof pack);
    return pack;
  }
  [[gnu::always_inline]] static void store(T* target, Type pack) {
    typedef T Unaligned __attribute__((vector_size(sizeof pack), aligned(sizeof(T))));
    *reinterpret_cast<Unaligned*>(target) = pack;
  }
};

// Calls body(PartPack{}) with the widest one that fits in `width` values.
template <class T, int Lanes = lanes<T>, class Body>
[[gnu::always_inline]] inline void with_fitting_pack(Index width, Body&& body) {
  if constexpr (Lanes > 1) {
    if (width < Lanes) return with_fitting_pack<T, Lanes / 2>(width, body);
  }
  body(PartPack<T, Lanes>{});
}

// out = Σ_e weights[e] · dense.row(indices[e]) + keep · out, summed in registers. The last pack is
// moved left to end with the row, so a ragged width needs no scalar tail.
template <class Part, int Packs, class T>
[[gnu::always_inline]] inline void combine_panel(const Code* indices, const T* weights, Index count,
                                                 Dense<const T> dense, T keep, T* out) {
  const auto at = [&](int p) { return p == Packs - 1 ? dense.cols - Part::size : p * Part::size; };
  // A narrow panel takes two entries at a time, to hide the latency of the additions.
  constexpr int chains = Packs <= 4 ? 2 : 1;
  typename Part::Type sums[chains][Packs] = {};
  const auto add = [&](int chain, Index e) {
    const T *source = dense.row(indices[e]), weight = weights[e];
    unroll<Packs>([&](int p) { sums[chain][p] += weight * Part::load(source + at(p)); });
  };
  Index e = 0;
  for (; e + chains <= count; e += chains) unroll<chains>([&](int c) { add(c, e + c); });
  if (e < count) add(0, e);
  if (chains > 1) unroll<Packs>([&](int p) { sums[0][p] += sums[chains - 1][p]; });
  if (keep != 0) unroll<Packs>([&](int p) { sums[0][p] += keep * Part::load(out + at(p)); });
  unroll<Packs>([&](int p) { Part::store(out + at(p), sums[0][p]); });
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
    with_fitting_pack<T>(panel.cols, [&]<class Part>(Part) {
      constexpr int most = Part::size == lanes<T> ? most_packs : 2;
      with_constant<most>(ceil_div(panel.cols, Part::size), [&](auto packs) {
        for (Index i = begin; i < end; ++i)
          combine_panel<Part, packs>(sparse.indices + sparse.begin(i),
                                     sparse.values + sparse.begin(i), sparse.count(i), panel, keep,
                                     out.row(i - begin) + left);
      });
    });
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
  if (dense.cols < 2) {
    for (Index e = 0; e < count; ++e) out[e] = dense.cols ? vector[0] * dense(indices[e], 0) : 0;
    return;
  }
  with_fitting_pack<T>(dense.cols, [&]<class Part>(Part) {
    if constexpr (Part::size > 1) {
      // The last pack ends with the row, and has zeros where it overlaps the one before.
      const Index last = dense.cols - Part::size, overlap = round_up(last, Part::size) - last;
      typename Part::Type ending = Part::load(vector + last), lane{};
      unroll<Part::size>([&](int l) { lane[l] = T(l); });
      ending = lane < T(overlap) ? typename Part::Type{} : ending;
      const auto visit = [&]<int Rows>(Index e) {
        const T* rows[Rows];
        typename Part::Type sums[Rows];
        unroll<Rows>([&](int r) { rows[r] = dense.row(indices[e + r]); });
        unroll<Rows>([&](int r) { sums[r] = ending * Part::load(rows[r] + last); });
        for (Index j = 0; j < last; j += Part::size) {
          const auto part = Part::load(vector + j);
          unroll<Rows>([&](int r) { sums[r] += part * Part::load(rows[r] + j); });
        }
        unroll<Rows>([&](int r) { out[e + r] = sum_lanes(sums[r]); });
      };
      Index e = 0;
      for (; e + 4 <= count; e += 4) visit.template operator()<4>(e);
      for (; e < count; ++e) visit.template operator()<1>(e);
    }
  });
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
