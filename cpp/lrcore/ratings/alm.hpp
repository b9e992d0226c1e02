// The part of one ALM iteration that touches the observed entries, in a single pass by rows.
//
// With B = left · rightᵀ, row and column weights s, and y = Y/μ, each observed entry takes
//     r = (value · unit − biases) · s_i s_j − B_ij
//     y' = (y + r) / (1 + slack · (s_i s_j)²)                  the E and Y steps
//     S_ij = 2 y' − y                                          B + S is the matrix to shrink next
// Each row then gives left += S · right and product += Sᵀ · left while its columns are still in
// cache, so neither S nor a transpose is stored. Cost: 6 · entries · width.
#pragma once

#include <array>
#include <cmath>

#include "lrcore/core/blas.hpp"
#include "lrcore/linalg/sparse_products.hpp"

namespace lrcore {

// What every block of rows shares. Mirrors lrcore._ops.ratings.alm.Shared.
template <class T>
struct AlmShared {
  Dense<const T> right;
  Dense<const T> columns;  // each column's bias and weight
  Index rank;              // `left` is zero past this column
  T unit, slack;
  T row_ridge;  // on the row biases, which are solved here; infinity for none
  bool settle;  // start from the y that a fixed B would lead to
};

template <class T>
struct AlmPass : AlmShared<T> {
  Csr<T> data;
  Span<const T> row_weights;
  Span<const T> multipliers;  // y; NaN marks an entry that is held out
  Dense<T> left;
  Span<T> new_multipliers, row_biases;
  Dense<T> product;
  Dense<T> column_sums;  // of the unweighted residuals, and their number
};

// Sums of squares: of training residuals, of held-out ones, and of y' − y.
using AlmSquares = std::array<double, 3>;

// Calls body(e, dense.row(indices[e])) for each e. Addresses are found eight at a time, because on
// many CPUs a load waits until the address of every earlier store is known.
template <class T, class Body>
[[gnu::always_inline]] inline void for_each_target(const Code* indices, Index count, Dense<T> dense,
                                                   Body&& body) {
  constexpr int batch = 8;
  Index e = 0;
  for (; e + batch <= count; e += batch) {
    T* targets[batch];
    unroll<batch>([&](int b) { targets[b] = dense.row(indices[e + b]); });
    std::atomic_signal_fence(std::memory_order_seq_cst);  // keeps the compiler to this order
    unroll<batch>([&](int b) { body(e + b, targets[b]); });
  }
  for (; e < count; ++e) body(e, dense.row(indices[e]));
}

// dense.row(indices[e]) += weights[e] · vector, with a panel of `vector` held in registers.
template <class T>
[[gnu::noinline]] void scatter_rows(const Code* indices, const T* weights, Index count,
                                    const T* vector, Dense<T> dense) {
  for (Index column = 0; column < dense.cols;) {
    with_fitting_pack<T>(dense.cols - column, [&]<class Part>(Part) {
      constexpr int width = Part::size, most_packs = width == lanes<T> ? 8 : 1;
      with_constant<most_packs>((dense.cols - column) / width, [&](auto packs) {
        typename Part::Type part[packs];
        unroll<packs>([&](int p) { part[p] = Part::load(vector + column + p * width); });
        const Dense<T> panel = dense.col_range(column, dense.cols);
        for_each_target(indices, count, panel, [&](Index e, T* target) {
          const T weight = weights[e];
          unroll<packs>([&](int p) {
            Part::store(target + p * width, Part::load(target + p * width) + weight * part[p]);
          });
        });
        column += packs * width;
      });
    });
  }
}

template <class T>
class AlmPart {
 public:
  Buffer<T> product, column_sums;
  AlmSquares squares{};

  [[gnu::noinline]] void sparse_rows(const AlmPass<T>& pass, Index begin, Index end) {
    const Index width = pass.right.cols;
    const Index used = std::min(round_up(pass.rank, lanes<T>), width);
    T* change = scratch(tile_, 1, width).data;
    for (Index i = begin; i < end; ++i) {
      const Code* indices = pass.data.indices + pass.data.begin(i);
      const Index count = pass.data.count(i);
      T *entries = scratch(entries_, 1, round_up(count, lanes<T>)).data, *left = pass.left.row(i);
      dot_rows(left, pass.right.col_range(0, used), indices, count, entries);
      step_entries(pass, i, entries);
      combine_rows(indices, entries, count, pass.right, change);
      add_scaled(left, T(1), change, width);
      scatter_rows(indices, entries, count, left, {product.data(), pass.data.cols, width, width});
    }
  }

  // The same through three GEMMs on a dense tile, for a matrix that is mostly observed.
  void dense_rows(const AlmPass<T>& pass, Index begin, Index end) {
    constexpr Index tile_rows = 128;
    const Index cols = pass.data.cols, width = pass.right.cols;
    T* entries = scratch(entries_, 1, round_up(cols, lanes<T>)).data;
    for (Index top = begin; top < end; top += tile_rows) {
      const Dense<T> left = pass.left.row_range(top, std::min(end, top + tile_rows));
      const Dense<T> tile = scratch(tile_, left.rows, cols);
      blas::gemm(left.col_range(0, pass.rank), blas::plain, pass.right.col_range(0, pass.rank),
                 blas::transposed, tile);
      for (Index i = 0; i < left.rows; ++i) {
        const Code* indices = pass.data.indices + pass.data.begin(top + i);
        const Index count = pass.data.count(top + i);
        for (Index e = 0; e < count; ++e) entries[e] = tile(i, indices[e]);
        step_entries(pass, top + i, entries);
        std::fill_n(tile.row(i), cols, T(0));
        for (Index e = 0; e < count; ++e) tile(i, indices[e]) = entries[e];
      }
      blas::gemm(tile, blas::plain, pass.right, blas::plain, left, 1, 1);
      blas::gemm(tile, blas::transposed, left, blas::plain,
                 Dense<T>{product.data(), cols, width, width}, 1, 1);
    }
  }

 private:
  Buffer<T> entries_, tile_, row_;

  // Turns row i's entries of B into those of S. They are padded to whole packs.
  [[gnu::noinline]] void step_entries(const AlmPass<T>& pass, Index i, T* entries) {
    const Index first = pass.data.begin(i), count = pass.data.count(i);
    const Index padded = round_up(count, lanes<T>);
    const Code* indices = pass.data.indices + first;
    const Dense<T> row = scratch(row_, 4, padded);
    T *residuals = row.row(0), *weights = row.row(1), *y = row.row(2), *trains = row.row(3);
    const T unit = pass.unit, *values = pass.data.values + first;
    const Dense<const T> columns = pass.columns;
    for (Index e = 0; e < count; ++e) {
      const T* column = columns.row(indices[e]);
      residuals[e] = values[e] * unit - column[0], weights[e] = column[1];
    }
    std::copy_n(pass.multipliers.data + first, count, y);
    for (Index e = count; e < padded; ++e)
      entries[e] = residuals[e] = 0, weights[e] = 1, y[e] = NAN;

    const Pack<T> zero{}, one = broadcast(T(1)), row_weight = broadcast(pass.row_weights[i]);
    Pack<T> sum{}, kept{};
    for (Index e = 0; e < padded; e += lanes<T>) {
      const Pack<T> weight = row_weight * load(weights + e), old = load(y + e);
      const Pack<T> residual = load(residuals + e) - load(entries + e) / weight;
      const Pack<T> train = old == old ? one : zero;
      store(weights + e, weight), store(residuals + e, residual), store(trains + e, train);
      sum += train * residual, kept += train;
    }
    const T n_kept = sum_lanes(kept);
    const T bias = pass.row_biases[i] = n_kept ? sum_lanes(sum) / (n_kept + pass.row_ridge) : 0;
    std::fill(residuals + count, residuals + padded, bias);

    const T slack = pass.slack;
    const bool settle = pass.settle;
    Pack<T> training{}, held_out{}, moved{};
    for (Index e = 0; e < padded; e += lanes<T>) {
      const Pack<T> weight = load(weights + e), old = load(y + e), any = load(residuals + e) - bias;
      const Pack<T> residual = load(trains + e) * any, give = slack * weight * weight;
      const Pack<T> before = settle ? residual * weight / give : (old == old ? old : zero);
      const Pack<T> after = (before + residual * weight) / (one + give), change = after - before;
      store(y + e, old == old ? after : old), store(entries + e, after + change);
      store(residuals + e, residual);
      training += residual * residual, held_out += any * (any - residual), moved += change * change;
    }
    squares[0] += sum_lanes(training), squares[1] += sum_lanes(held_out);
    squares[2] += sum_lanes(moved);
    std::copy_n(y, count, pass.new_multipliers.data + first);
    for_each_target(indices, count, Dense<T>{column_sums.data(), columns.rows, 2, 2},
                    [&](Index e, T* sums) { sums[0] += residuals[e], sums[1] += trains[e]; });
  }
};

template <class T>
AlmSquares alm_pass(AlmShared<T> shared, Csr<T> data, Span<const T> row_weights,
                    Span<const T> multipliers, Dense<T> left, Span<T> new_multipliers,
                    Span<T> row_biases, Dense<T> product, Dense<T> column_sums) {
  const AlmPass<T> pass{shared,          data,       row_weights, multipliers, left,
                        new_multipliers, row_biases, product,     column_sums};
  const Index rows = pass.data.rows, cols = pass.data.cols, entries = pass.data.entries();
  const Index width = pass.right.cols;
  require(pass.multipliers.size == entries && pass.new_multipliers.size == entries &&
              pass.row_weights.size == rows && pass.row_biases.size == rows &&
              pass.left.rows == rows && pass.left.cols == width && pass.right.rows == cols &&
              pass.columns.rows == cols && pass.columns.cols == 2 && pass.product.rows == cols &&
              pass.product.cols == width && pass.column_sums.rows == cols &&
              pass.column_sums.cols == 2 && 0 <= pass.rank && pass.rank <= width,
          "alm_pass: shapes do not match");
  // Each part sums its own copy of the product. Their number follows the shapes alone.
  const Index work = entries * (width + 16);
  Index n_parts = work < (1 << 18) ? 1 : 2;
  while (n_parts < 32 && 64 * n_parts * cols < entries && work > (n_parts << 20) &&
         n_parts * cols * width < (1 << 24))
    n_parts *= 2;
  // Rounds keep each task short, so that an interrupt need not wait for a whole part.
  const Index rounds = 1 + work / (n_parts << 26);
  const std::vector<Index> bounds = balanced_bounds(pass.data, n_parts * rounds);
  const bool dense = 4 * entries > rows * cols;
  std::vector<AlmPart<T>> parts(n_parts);
  for (Index round = 0; round < rounds; ++round) {
    parallel_for(n_parts, 1, [&](Index p, Index) {
      AlmPart<T> part = std::move(parts[p]);  // a local shares no cache line with its neighbours
      part.product.resize(cols * width), part.column_sums.resize(cols * 2);
      const Index begin = bounds[round * n_parts + p], end = bounds[round * n_parts + p + 1];
      dense ? part.dense_rows(pass, begin, end) : part.sparse_rows(pass, begin, end);
      parts[p] = std::move(part);
    });
  }
  parallel_for(cols, rows_for_work(n_parts * width, 1 << 16), [&](Index begin, Index end) {
    fill(pass.product.row_range(begin, end), 0), fill(pass.column_sums.row_range(begin, end), 0);
    for (const AlmPart<T>& part : parts) {
      for (Index j = begin; j < end; ++j) {
        add_scaled(pass.product.row(j), T(1), part.product.data() + j * width, width);
        add_scaled(pass.column_sums.row(j), T(1), part.column_sums.data() + j * 2, 2);
      }
    }
  });
  AlmSquares squares{};
  for (const AlmPart<T>& part : parts)
    for (int k = 0; k < 3; ++k) squares[k] += part.squares[k];
  return squares;
}

}  // namespace lrcore
