// The kernels that gather rows: ALM, ALS and the Laplacian solve.
#include "lrcore/linalg/cg.hpp"
#include "lrcore/ratings/alm.hpp"
#include "lrcore/ratings/row_gradients.hpp"
#include "support.hpp"

namespace lrcore::bench {

constexpr Index n_users = 20'000, n_items = 5'000, per_user = 125, width = 64;
constexpr Index n_ratings = n_users * per_user;

void alm_iteration(benchmark::State& state) {
  RandomCsr ratings(n_users, n_items, per_user);
  RandomMatrix right(n_items, width, -0.02, 0.02), columns(n_items, 2, 1, 1), left(n_users, width);
  RandomMatrix weights(1, n_users, 1, 1), multipliers(1, n_ratings), updated(1, n_ratings);
  RandomMatrix biases(1, n_users), product(n_items, width), sums(n_items, 2);
  const AlmShared<float> shared{right.view, columns.view, width, 1, 0.1f, 5, false};
  report_flops(state, 6.0 * n_ratings * width, [&] {
    alm_pass<float>(shared, ratings.view, weights.flat(), multipliers.flat(), left.view,
                    updated.flat(), biases.flat(), product.view, sums.view);
  });
}
BENCHMARK(alm_iteration)->UseRealTime();

struct HalfSweep {
  RandomCsr ratings{n_users, n_items, per_user};
  RandomMatrix<> items{n_items, width}, ridges{1, n_users, 5, 5}, solved{n_users, width};
  RowSystem system{ratings.view, items.view, ridges.flat(), {}, {}, {}, {}, {}, {}, {}};
};

// A residual and three conjugate-gradient steps, each of two products with the row's vectors.
void als_conjugate_gradients(benchmark::State& state) {
  HalfSweep sweep;
  RandomMatrix moments(1, width, 0.08, 0.08), start(n_users, width), biases(1, n_users, 0, 0);
  report_flops(state, 4 * 4.0 * n_ratings * width, [&] {
    refine_rows(sweep.system, moments.flat(), 3, 0, 1, start.view, sweep.solved.view,
                biases.flat());
  });
}
BENCHMARK(als_conjugate_gradients)->UseRealTime();

void als_cholesky(benchmark::State& state) {
  HalfSweep sweep;
  report_flops(state, (n_ratings + n_users * width / 3.0) * width * width,
               [&] { solve_rows(sweep.system, sweep.solved.view); });
}
BENCHMARK(als_cholesky)->UseRealTime();

// One conjugate-gradient step on a graph with 16 edges per row. Gathered rows count as traffic.
void laplacian_step(benchmark::State& state) {
  constexpr Index rows = 200'000, edges = 16;
  RandomCsr graph(rows, rows, edges);
  RandomMatrix solution(rows, width), direction(rows, width), residual(rows, width);
  RandomMatrix image(rows, width), steps(1, width, 0, 0), preconditioner(1, rows, 1, 1);
  RandomMatrix<double> sums(1, width);
  report_bytes(state, 4.0 * rows * (width * (edges + 11) + 2 * edges), [&] {
    sparse_multiply<float>(graph.view, direction.view, 0, image.view);
    column_dots<float>(direction.view, image.view, sums.flat());
    cg_reduce<float>(residual.view, image.view, steps.flat(), preconditioner.flat(), sums.flat());
    cg_advance<float>(solution.view, direction.view, residual.view, steps.flat(), steps.flat(),
                      preconditioner.flat());
  });
}
BENCHMARK(laplacian_step)->UseRealTime();

}  // namespace lrcore::bench
