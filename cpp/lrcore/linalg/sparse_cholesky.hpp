// Supernodal Cholesky factorisation and solves, on the plan that elimination.hpp makes.
#pragma once

#include "lrcore/core/blas.hpp"
#include "lrcore/core/simd.hpp"
#include "lrcore/linalg/elimination.hpp"

namespace lrcore {

// The factor L: panel s is a row-major block of its rows × its columns.
class Panels {
 public:
  Panels(Span<const Code> starts, Pattern rows, Span<double> values)
      : starts_(starts), rows_(rows), values_(values), offsets_(rows.rows + 1) {
    require(starts.size == rows.rows + 1 && starts[rows.rows] == rows.cols, "a wrong plan");
    for (Index s = 0; s < count(); ++s) offsets_[s + 1] = offsets_[s] + rows.count(s) * width(s);
    require(values.size == offsets_.back(), "the factor does not match its plan");
  }

  Index count() const { return rows_.rows; }
  Index start(Index s) const { return starts_[s]; }
  Index width(Index s) const { return starts_[s + 1] - starts_[s]; }
  Span<const Code> rows(Index s) const { return {rows_.indices + rows_.begin(s), rows_.count(s)}; }
  Dense<double> block(Index s) const {
    return {values_.data + offsets_[s], rows_.count(s), width(s), width(s)};
  }

 private:
  Span<const Code> starts_;
  Pattern rows_;
  Span<double> values_;
  std::vector<Index> offsets_;
};

// Subtracts from `target` the products of panel s's rows [first, last), which are among the
// target's columns, with all its rows from `first` on.
inline void update_panel(const Panels& factor, Index s, Index first, Index last, Index target,
                         Buffer<double>& buffer) {
  const Dense<double> source = factor.block(s), block = factor.block(target);
  const Dense<double> product = scratch(buffer, source.rows - first, last - first);
  blas::gemm(source.row_range(first, source.rows), blas::plain, source.row_range(first, last),
             blas::transposed, product);
  const Span<const Code> rows = factor.rows(s), target_rows = factor.rows(target);
  const Index start = factor.start(target);
  for (Index i = first, at = 0; i < rows.size; ++i) {
    while (target_rows[at] != rows[i]) ++at;
    for (Index j = first; j < last; ++j)
      block(at, rows[j] - start) -= product(i - first, j - first);
  }
}

// Factors matrix + shift · I into `values`, which start as zeros. False unless positive definite.
inline bool sparse_cholesky(Csr<double> matrix, double shift, Span<const Code> order,
                            Span<const Code> starts, Pattern panel_rows, Span<double> values) {
  require(matrix.rows == order.size && matrix.cols == order.size && panel_rows.cols == order.size,
          "sparse_cholesky: shapes do not match");
  const Panels factor(starts, panel_rows, values);
  const std::vector<Code> position = inverse_order(order);
  std::vector<Code> owners(order.size), places(order.size);
  for (Index s = 0; s < factor.count(); ++s)
    std::fill_n(&owners[factor.start(s)], factor.width(s), Code(s));
  std::vector<Index> cuts;
  Buffer<double> buffer;
  for (Index s = 0; s < factor.count(); ++s) {
    const Dense<double> block = factor.block(s), triangle = block.row_range(0, block.cols);
    const Span<const Code> rows = factor.rows(s);
    for (Index i = 0; i < rows.size; ++i) places[rows[i]] = Code(i);
    for (Index j = 0; j < block.cols; ++j) {
      block(j, j) += shift;
      for (Index e = matrix.begin(order[rows[j]]); e < matrix.end(order[rows[j]]); ++e)
        if (const Code row = position[matrix.indices[e]]; row >= rows[j])
          block(places[row], j) += matrix.values[e];
    }
    if (!blas::potrf(triangle)) return false;
    const Dense<double> below = block.row_range(block.cols, block.rows);
    parallel_for(below.rows, 256, [&](Index begin, Index end) {
      blas::trsm(below.row_range(begin, end), triangle, blas::transposed);
    });
    cuts.clear();
    for (Index i = block.cols; i <= rows.size; ++i)
      if (i == rows.size || owners[rows[i]] != owners[rows[i - 1]]) cuts.push_back(i);
    const auto update = [&](Index cut, Index, Buffer<double>& products) {
      update_panel(factor, s, cuts[cut], cuts[cut + 1], owners[rows[cuts[cut]]], products);
    };
    const Index targets = Index(cuts.size()) - 1;
    if (below.rows * below.rows * (block.cols + 16) > 1 << 19) {
      parallel_for_with<Buffer<double>>(targets, 1, update);
    } else {
      for (Index cut = 0; cut < targets; ++cut) update(cut, 0, buffer);
    }
  }
  return true;
}

// Right-hand sides are solved a cache line at a time.
struct Line {
  static constexpr int width = 8, packs = width / lanes<double>;
  Pack<double> parts[packs] = {};

  [[gnu::always_inline]] void subtract(double scale, const Line& other) {
    unroll<packs>([&](int p) { parts[p] -= scale * other.parts[p]; });
  }
  void divide(double divisor) {
    unroll<packs>([&](int p) { parts[p] /= divisor; });
  }
};

inline void solve_lower(const Panels& factor, Line* x) {
  for (Index s = 0; s < factor.count(); ++s) {
    const Dense<double> block = factor.block(s);
    const Line* known = x + factor.start(s);
    for (Index i = 0; i < block.rows; ++i) {
      Line even = x[factor.rows(s)[i]], odd;
      const Index count = std::min(i, block.cols);
      for (Index j = 0; j + 1 < count; j += 2) {
        even.subtract(block(i, j), known[j]);
        odd.subtract(block(i, j + 1), known[j + 1]);
      }
      if (count % 2) even.subtract(block(i, count - 1), known[count - 1]);
      even.subtract(-1, odd);
      if (i < block.cols) even.divide(block(i, i));
      x[factor.rows(s)[i]] = even;
    }
    if (s % 64 == 0) poll_interrupt();
  }
}

inline void solve_upper(const Panels& factor, Line* x) {
  for (Index s = factor.count() - 1; s >= 0; --s) {
    const Dense<double> block = factor.block(s);
    Line* unknown = x + factor.start(s);
    for (Index i = block.rows - 1; i >= 0; --i) {
      if (i < block.cols) unknown[i].divide(block(i, i));
      const Line known = x[factor.rows(s)[i]];
      for (Index j = 0, count = std::min(i, block.cols); j < count; ++j)
        unknown[j].subtract(block(i, j), known);
    }
    if (s % 64 == 0) poll_interrupt();
  }
}

// sides ← (matrix + shift · I)⁻¹ sides
inline void cholesky_solve(Span<const Code> order, Span<const Code> starts, Pattern panel_rows,
                           Span<double> values, Dense<double> sides) {
  require(sides.rows == order.size && panel_rows.cols == order.size,
          "cholesky_solve: shapes do not match");
  const Panels factor(starts, panel_rows, values);
  const std::vector<Code> position = inverse_order(order);
  parallel_for_with<Buffer<Line>>(
      sides.cols, Line::width, [&](Index begin, Index end, Buffer<Line>& x) {
        const std::size_t bytes = (end - begin) * sizeof(double);
        x.assign(sides.rows, Line{});
        for (Index i = 0; i < sides.rows; ++i)
          std::memcpy(x[position[i]].parts, sides.row(i) + begin, bytes);
        solve_lower(factor, x.data());
        solve_upper(factor, x.data());
        for (Index i = 0; i < sides.rows; ++i)
          std::memcpy(sides.row(i) + begin, x[position[i]].parts, bytes);
      });
}

}  // namespace lrcore
