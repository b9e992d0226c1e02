// The kernels whose ceiling is GEMM: sampling, tiles, QR and top-k.
#include "lrcore/kernel/nystrom.hpp"
#include "lrcore/linalg/products.hpp"
#include "support.hpp"

namespace lrcore::bench {

constexpr Index n_rows = 20'000;

struct RandomLandmarks {
  static constexpr Index count = 480;
  RandomMatrix<> panels;
  RandomMatrix<double> norms;
  Landmarks<float> view;

  RandomLandmarks(Index features, Finish finish)
      : panels(count / panel_width<float> * features, panel_width<float>),
        norms(1, count, features / 12.0, features / 12.0) {
    view = {Dense<const float>(panels.view),
            norms.flat(),
            Term::product,
            finish,
            1,
            6.0 / features,
            0,
            1};
  }
};

// One assignment step of the clustered sampler.
void sampling(benchmark::State& state) {
  RandomMatrix rows(n_rows, 64), distances(1, n_rows);
  RandomLandmarks centres(64, Finish::distance);
  Buffer<Code> labels(n_rows);
  report_flops(state, 2.0 * n_rows * 64 * centres.count, [&] {
    nearest_landmarks<float>(Dense<const float>(rows.view), centres.view, {labels.data(), n_rows},
                             distances.flat());
  });
}
BENCHMARK(sampling)->UseRealTime();

// Gaussian kernel tiles, by number of features; the exponential is not counted as work.
void kernel_tiles(benchmark::State& state) {
  const Index features = state.range(0);
  RandomMatrix rows(n_rows, features);
  RandomMatrix<double> norms(1, n_rows);
  RandomLandmarks landmarks(features, Finish::exponential);
  report_flops(state, 2.0 * n_rows * features * landmarks.count, [&] {
    kernel_features<float>(Dense<const float>(rows.view), landmarks.view, {}, false, {},
                           norms.flat(), {});
  });
}
BENCHMARK(kernel_tiles)->Arg(100)->Arg(784)->UseRealTime();

// The two passes of a Cholesky QR, by width.
void cholesky_qr(benchmark::State& state) {
  const Index width = state.range(0);
  RandomMatrix tall(n_rows, width), inverse(width, width), basis(n_rows, width);
  RandomMatrix<double> gram(width, width);
  report_flops(state, 3.0 * n_rows * width * width, [&] {
    cross_product<float>(tall.view, tall.view, gram.view);
    multiply<float>(tall.view, inverse.view, false, 1, 0, basis.view);
  });
}
BENCHMARK(cholesky_qr)->Arg(64)->Arg(400)->UseRealTime();

}  // namespace lrcore::bench
