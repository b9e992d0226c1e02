// Multiplicative updates (Lee and Seung 2001) for one problem per row w of `factors`:
//
//   minimise w · totals − Σ_e x_e log(w · b_e)   over w ≥ 0,
//
// where x_e are the row's stored counts, b_e their rows of `basis`, and `totals` the sum of all its
// rows. A step multiplies w_j by g_j = Σ_e x_e b_ej / (w · b_e) / totals_j, at 4 · entries · rank
// operations. After one, the loss is within Σ_e x_e · log(max g) of its least.
#pragma once

#include <cmath>

#include "lrcore/linalg/sparse_products.hpp"

namespace lrcore {

// No factor falls below this share of its row's largest: zero is a trap, and subnormals are slow.
inline constexpr double least_poisson_share = 1e-12;

// At most `steps` steps in place; a row stops once no g_j exceeds 1 + tol. `inverse_totals` is 0
// for an unused component. With `with_loss`, returns Σ x log(x / (w · b)) where g was last taken.
template <class T>
double poisson_steps(Csr<T> counts, Dense<const T> basis, Span<const T> inverse_totals, Index steps,
                     T tol, bool with_loss, Dense<T> factors) {
  const Index rank = factors.cols;
  require(counts.rows == factors.rows && counts.cols == basis.rows && basis.cols == rank &&
              inverse_totals.size == rank && rank > 0 && steps > 0,
          "poisson_steps: shapes do not match");
  const auto update = [&](Index i, Buffer<T>& buffer) {
    const Index count = counts.count(i);
    const Code* columns = counts.indices + counts.begin(i);
    const T* values = counts.values + counts.begin(i);
    T *w = factors.row(i), *gains = scratch(buffer, 1, rank + count).data, *ratios = gains + rank;
    for (Index step = 0; step < steps; ++step) {
      dot_rows<T>(w, basis, columns, count, ratios);
      // No weights can explain a column that no component has: its ratio of 1 leaves it out.
      for (Index e = 0; e < count; ++e)
        ratios[e] = values[e] / (ratios[e] > 0 ? ratios[e] : values[e]);
      combine_rows<T>(columns, ratios, count, basis, gains);
      for (Index j = 0; j < rank; ++j) gains[j] *= inverse_totals[j];
      if (step > 0 && *std::max_element(gains, gains + rank) <= 1 + tol) break;
      for (Index j = 0; j < rank; ++j) w[j] *= gains[j];
      const T least = T(least_poisson_share) * *std::max_element(w, w + rank);
      for (Index j = 0; j < rank; ++j) w[j] = std::max(w[j], inverse_totals[j] > 0 ? least : 0);
    }
    double loss = 0;
    for (Index e = 0; with_loss && e < count; ++e) loss += values[e] * std::log(ratios[e]);
    return loss;
  };
  double total = 0;
  const Index tile = rows_for_work(counts, double(rank) * std::min<Index>(steps, 50), 1 << 18);
  parallel_sum_with<Buffer<T>>(factors.rows, tile, {&total, 1},
                               [&](Index begin, Index end, double* sum, Buffer<T>& buffer) {
                                 double loss = 0;
                                 for (Index i = begin; i < end; ++i) loss += update(i, buffer);
                                 *sum += loss;
                               });
  return total;
}

}  // namespace lrcore
