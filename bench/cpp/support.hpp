// Random inputs, and rates against the machine's measured ceilings.
#pragma once

#include <benchmark/benchmark.h>

#include <chrono>

#include "lrcore/core/random.hpp"

namespace lrcore::bench {

// The best rates seen at start-up, per second: float32 GEMM, and a streaming read and write.
inline double gemm_ceiling = 0, memory_ceiling = 0;

template <class T = float>
struct RandomMatrix {
  Buffer<T> values;
  Dense<T> view;

  RandomMatrix(Index rows, Index cols, double low = -0.5, double high = 0.5)
      : view(scratch(values, rows, cols)) {
    Random random(rows, cols);
    for (T& value : values) value = T(low + (high - low) * random.uniform());
  }
  Span<T> flat() { return {values.data(), Index(values.size())}; }
};

struct RandomCsr {
  Buffer<Code> indptr, indices;
  RandomMatrix<> values;
  Csr<float> view;

  RandomCsr(Index rows, Index cols, Index per_row) : values(rows, per_row, 1, 5) {
    Random random(rows, cols);
    for (Index i = 0; i <= rows; ++i) indptr.push_back(Code(i * per_row));
    const Index gap = cols / per_row;
    for (Index e = 0; e < rows * per_row; ++e)
      indices.push_back(Code(e % per_row * gap + random.below(gap)));
    view = {{indptr.data(), indices.data(), rows, cols}, values.view.data};
  }
};

template <class Body>
double seconds_of(Body&& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class Body>
void report(benchmark::State& state, const char* unit, double work, double ceiling, Body&& body) {
  double seconds = 0;
  for (auto _ : state) seconds += seconds_of(body);
  const double rate = work * double(state.iterations()) / seconds;
  state.counters[unit] = rate / 1e9;
  state.counters["% of ceiling"] = 100 * rate / ceiling;
}

template <class Body>
void report_flops(benchmark::State& state, double flops, Body&& body) {
  report(state, "GFLOP/s", flops, gemm_ceiling, body);
}

template <class Body>
void report_bytes(benchmark::State& state, double bytes, Body&& body) {
  report(state, "GB/s", bytes, memory_ceiling, body);
}

}  // namespace lrcore::bench
