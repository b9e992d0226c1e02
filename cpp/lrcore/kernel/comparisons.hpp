// Sums over features of a term in (row, landmark), for a tile of rows and every landmark.
//
// BLAS has no L1 distance and no differences, repacks the landmarks for every tile, and multiplies
// by zeros. Here the landmarks are packed once, and a product skips the features at which a whole
// group of rows is zero.
#pragma once

#include <cmath>

#include "lrcore/core/simd.hpp"

namespace lrcore {

enum class Term { product, squared_difference, absolute_difference };

inline constexpr int group_rows = 4, panel_packs = 3;

// Dense landmarks come in panels: row (panel · features + feature) holds this many landmarks.
template <class T>
inline constexpr int panel_width = panel_packs * lanes<T>;

// A run of features of a tile, interleaved by groups of rows.
template <class T>
struct StagedRows {
  // One panel's share of a run stays in the first-level cache.
  static constexpr Index most_features = 208;
  Buffer<T> values;
  Buffer<Code> offsets;  // of each kept feature, within a panel
  std::vector<Index> bounds;

  // Also adds each scaled row's squared norm to `norms`, which is padded to whole groups.
  void stage(Dense<const T> rows, T scale, bool skip_zeros, double* norms) {
    const Index groups = ceil_div(rows.rows, group_rows);
    T* staged = scratch(values, groups * rows.cols, group_rows).data;
    Code* kept = scratch(offsets, groups, rows.cols).data;
    bounds.assign(groups + 1, 0);
    using Group = typename PackOf<T, group_rows * sizeof(T)>::type;
    Index count = 0;
    for (Index g = 0; g < groups; ++g) {
      const T* source[group_rows];
      unroll<group_rows>(
          [&](int r) { source[r] = rows.row(std::min(g * group_rows + r, rows.rows - 1)); });
      Group squares{};
      for (Index j = 0; j < rows.cols; ++j) {
        const Group group = Group{source[0][j], source[1][j], source[2][j], source[3][j]} * scale;
        std::memcpy(staged + count * group_rows, &group, sizeof group);
        squares += group * group;
        kept[count] = Code(j * panel_width<T>);
        std::uint64_t words[sizeof group / 8], any_bit = !skip_zeros;
        std::memcpy(words, &group, sizeof group);
        for (const std::uint64_t word : words) any_bit |= word;
        count += any_bit != 0;
      }
      unroll<group_rows>([&](int r) { norms[g * group_rows + r] += squares[r]; });
      bounds[g + 1] = count;
    }
  }
};

template <Term term, class T>
[[gnu::always_inline]] inline Pack<T> term_of(Pack<T> x, Pack<T> y) {
  if constexpr (term == Term::product) return x * y;
  const Pack<T> difference = x - y;
  if constexpr (term == Term::squared_difference) return difference * difference;
  using Bits = decltype(x < y);
  return Pack<T>(Bits(difference) & ~Bits(broadcast(T(-0.0))));
}

// `Rows` rows of a group against one panel, in registers.
template <Term term, int Rows, class T>
[[gnu::always_inline]] inline void compare_group(const T* values, const Code* offsets, Index count,
                                                 const T* panel, bool add, T* out, Index stride) {
  Pack<T> sums[Rows][panel_packs] = {};
#pragma GCC unroll 2
  for (Index e = 0; e < count; ++e) {
    Pack<T> landmarks[panel_packs];
    unroll<panel_packs>([&](int p) { landmarks[p] = load(panel + offsets[e] + p * lanes<T>); });
    unroll<Rows>([&](int r) {
      const Pack<T> value = broadcast(values[e * group_rows + r]);
      unroll<panel_packs>([&](int p) { sums[r][p] += term_of<term, T>(value, landmarks[p]); });
    });
  }
  unroll<Rows>([&](int r) {
    unroll<panel_packs>([&](int p) {
      T* target = out + r * stride + p * lanes<T>;
      store(target, add ? sums[r][p] + load(target) : sums[r][p]);
    });
  });
}

// `out` is padded to whole groups and panels. `norms` gains the scaled rows' squared norms.
template <Term term, class T>
void compare_dense(Dense<const T> rows, T scale, Dense<const T> panels, Dense<T> out, double* norms,
                   StagedRows<T>& staged) {
  // A difference needs a spare register, so with only sixteen it takes half a group at a time.
  constexpr int step = term == Term::product || register_bytes == 64 ? group_rows : group_rows / 2;
  const Index run = ceil_div(rows.cols, ceil_div(rows.cols, staged.most_features));
  for (Index first = 0; first < rows.cols; first += run) {
    staged.stage(rows.col_range(first, std::min(rows.cols, first + run)), scale,
                 term == Term::product, norms);
    for (Index p = 0; p * panel_width<T> < out.cols; ++p)
      for (Index i = 0; i < rows.rows; i += step) {
        const Index begin = staged.bounds[i / group_rows], end = staged.bounds[i / group_rows + 1];
        T* target = out.row(i) + p * panel_width<T>;
        unroll<step>([&](int r) {
          __builtin_prefetch(target + r * out.stride, 1);
          __builtin_prefetch(target + r * out.stride + panel_width<T> - 1, 1);
        });
        compare_group<term, step>(staged.values.data() + begin * group_rows + i % group_rows,
                                  staged.offsets.data() + begin, end - begin,
                                  panels.row(p * rows.cols + first), first > 0, target, out.stride);
      }
  }
}

// The same for one sparse row and sparse landmarks (features × landmarks), through the features
// that they share. `sums` holds the landmarks' norms on entry, L1 or squared as `term` needs, or
// zeros for a product. Float64, because differences are expanded. Returns the row's squared norm.
template <Term term, class T>
double compare_sparse(const Csr<T>& rows, Index i, double scale, const Csr<T>& landmarks,
                      double* sums) {
  double squares = 0, magnitudes = 0;
  for (Index e = rows.begin(i); e < rows.end(i); ++e) {
    const double x = rows.values[e] * scale;
    squares += x * x;
    magnitudes += std::abs(x);
    for (Index f = landmarks.begin(rows.indices[e]); f < landmarks.end(rows.indices[e]); ++f) {
      const double y = landmarks.values[f];
      sums[landmarks.indices[f]] += term == Term::product ? x * y
                                    : term == Term::squared_difference
                                        ? -2 * x * y
                                        : std::abs(x - y) - std::abs(x) - std::abs(y);
    }
  }
  if (term != Term::product)
    for (Index j = 0; j < landmarks.cols; ++j)
      sums[j] += term == Term::squared_difference ? squares : magnitudes;
  return squares;
}

}  // namespace lrcore
