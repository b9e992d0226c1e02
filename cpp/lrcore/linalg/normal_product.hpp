// Aᵀ(A B) for a narrow B, reading A once. BLAS would spend as long packing A as multiplying it.
#pragma once

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

template <class T>
inline constexpr Index narrow_panel = 2 * lanes<T>;

// out[i, :] += Σ_j a[i · row_step + j · inner_step] · panel[j, :], for rows of `narrow_panel`.
template <class T>
void add_panel_product(const T* a, Index rows, Index row_step, Index inner, Index inner_step,
                       const T* panel, T* out) {
  constexpr Index width = narrow_panel<T>;
  const auto add_rows = [&]<int Rows>(Index first) {
    T* target = out + first * width;
    const T* source = a + first * row_step;
    Pack<T> low[Rows] = {}, high[Rows] = {};
    for (Index j = 0; j < inner; ++j, source += inner_step) {
      const Pack<T> left = load(panel + j * width), right = load(panel + j * width + lanes<T>);
      unroll<Rows>([&](int r) {
        const Pack<T> value = broadcast(source[r * row_step]);
        low[r] += value * left;
        high[r] += value * right;
      });
    }
    unroll<Rows>([&](int r) {
      store(target + r * width, load(target + r * width) + low[r]);
      store(target + r * width + lanes<T>, load(target + r * width + lanes<T>) + high[r]);
    });
  };
  Index i = 0;
  for (; i + 6 <= rows; i += 6) add_rows.template operator()<6>(i);
  for (; i < rows; ++i) add_rows.template operator()<1>(i);
}

// out = aᵀ (a · b), summed over groups of rows in float64.
template <class T>
void normal_product(Dense<const T> a, Dense<const T> b, Dense<double> out) {
  require(b.rows == a.cols && out.rows == b.rows && out.cols == b.cols && out.stride == out.cols,
          "normal_product: shapes do not match");
  constexpr Index width = narrow_panel<T>;
  const Index panels = ceil_div(b.cols, width), panel_size = a.cols * width;
  const auto packed_at = [&](Index i, Index j) {
    return j / width * panel_size + i * width + j % width;
  };
  Buffer<T> packed(panels * panel_size);
  for (Index i = 0; i < b.rows; ++i)
    for (Index j = 0; j < b.cols; ++j) packed[packed_at(i, j)] = b(i, j);
  // A tile of rows stays in cache between its two products.
  const Index tile = 6 * std::clamp<Index>(rows_for_work(6.0 * sizeof(T) * a.cols), 6, 16);
  const Index most = std::min<Index>(rows_for_work(double(a.cols) * b.cols, 1 << 27), 4096);
  const Index group = round_up(std::clamp<Index>(ceil_div(a.rows, 8), 1, most), tile);
  fill(out, 0.0);
  parallel_sum_with<Buffer<T>>(
      a.rows, group, {out.data, out.rows * out.cols},
      [&](Index begin, Index end, double* sum, Buffer<T>& product) {
        product.assign(packed.size() + tile * width, 0);
        T* image = product.data() + packed.size();
        for (Index top = begin; top < end; top += tile) {
          const Index rows = std::min(tile, end - top);
          for (Index at = 0; at < Index(packed.size()); at += panel_size) {
            std::fill_n(image, rows * width, T(0));
            add_panel_product(a.row(top), rows, a.stride, a.cols, 1, &packed[at], image);
            add_panel_product<T>(a.row(top), a.cols, 1, rows, a.stride, image, &product[at]);
          }
        }
        for (Index i = 0; i < out.rows; ++i)
          for (Index j = 0; j < out.cols; ++j) sum[i * out.cols + j] += product[packed_at(i, j)];
      });
}

}  // namespace lrcore
