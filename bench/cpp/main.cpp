// Fills the BLAS table from the system's OpenBLAS, measures the ceilings, and runs the benchmarks.
#include <dlfcn.h>

#include "lrcore/linalg/products.hpp"
#include "support.hpp"

extern "C" void openblas_set_num_threads(int);

using namespace lrcore;
using namespace lrcore::bench;

template <class Body>
double best_rate(double work, Body&& body) {
  double best = 0;
  for (int run = 0; run < 6; ++run) best = std::max(best, work / seconds_of(body));
  return best;
}

int main(int argc, char** argv) {
  const auto find = [](const std::string& name) {
    return dlsym(RTLD_DEFAULT, (name + "_").c_str());
  };
  blas::load_routines<float>(find);
  blas::load_routines<double>(find);
  thread_limit = default_threads();
  openblas_set_num_threads(1);
  {
    RandomMatrix a(8192, 1024), b(1024, 1024), out(8192, 1024), stream(1 << 14, 1 << 12);
    gemm_ceiling = best_rate(2.0 * 8192 * 1024 * 1024,
                             [&] { multiply<float>(a.view, b.view, false, 1, 0, out.view); });
    const Span<float> values = stream.flat();
    memory_ceiling = best_rate(8.0 * double(values.size), [&] {
      parallel_for(values.size, 1 << 18, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) values[i] += 1;
      });
    });
  }
  benchmark::AddCustomContext("threads", std::to_string(thread_limit));
  benchmark::AddCustomContext("GEMM ceiling, GFLOP/s", std::to_string(gemm_ceiling / 1e9));
  benchmark::AddCustomContext("memory ceiling, GB/s", std::to_string(memory_ceiling / 1e9));
  benchmark::SetDefaultTimeUnit(benchmark::kMillisecond);
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
