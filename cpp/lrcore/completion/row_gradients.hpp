// A few preconditioned conjugate-gradient steps on each row of a RowSystem, from a warm start.
// A step costs one pass over the row's entries, O(entries · rank), and never raises its objective.
#pragma once

#include <numeric>

#include "lrcore/completion/row_system.hpp"

namespace lrcore {

// Lane l holds the sum of a's lanes l and l ^ Bit where l lacks Bit, and of b's where it has it.
template <int Bit, int... Lane>
[[gnu::always_inline]] inline Pack<float> fold(Pack<float> a, Pack<float> b,
                                               std::integer_sequence<int, Lane...>) {
  const Pack<float> own =
      __builtin_shufflevector(a, b, (Lane & Bit ? Lane + lanes<float> : Lane)...);
  const Pack<float> other =
      __builtin_shufflevector(a, b, (Lane & Bit ? Lane : Lane + lanes<float>)...);
  return own + __builtin_shufflevector(other, other, (Lane ^ Bit)...);
}

// Lane l holds the sum of all lanes of packs[l].
template <int Count = lanes<float>>
[[gnu::always_inline]] inline Pack<float> sum_each(const Pack<float>* packs) {
  if constexpr (Count == 1) {
    return packs[0];
  } else {
    return fold<Count / 2>(sum_each<Count / 2>(packs), sum_each<Count / 2>(packs + Count / 2),
                           std::make_integer_sequence<int, lanes<float>>{});
  }
}

// The state of one row. Each vector holds the factors and then a register that starts with the
// bias.
class RowGradients {
 public:
  // Returns the misfit at the start: the objective without its ridges and pulls.
  double start(const RowSystem& system, Index i, const float* moments, const float* factors,
               float bias) {
    width_ = system.vectors.cols;
    size_ = width_ + step;
    for (auto* vector : {&x_, &change_, &residual_, &direction_, &product_, &ridge_, &diagonal_,
                         &inverse_, &pull_})
      vector->assign(size_, 0);
    std::copy_n(factors, width_, x_.data());
    x_[width_] = bias;
    if (system.pulls) std::copy_n(system.pulls->row(i), system.unknowns(), pull_.data());
    const float total_weight = list_entries(system, i);
    for (Index j = 0; j < width_; ++j) ridge_[j] = system.ridge(i, j);
    ridge_[width_] = system.bias_ridge.value_or(0);
    diagonal_ = ridge_;
    if (system.base)
      for (Index j = 0; j < width_; ++j) diagonal_[j] += (*system.base)(j, j);
    for (Index j = 0; j < width_; ++j) inverse_[j] = diagonal_[j] + total_weight * moments[j];
    if (system.bias_ridge) inverse_[width_] = diagonal_[width_] + total_weight;
    each([&](Index j) {
      const Pack<float> scale = load(&inverse_[j]);
      store(&inverse_[j], scale > std::numeric_limits<float>::min() ? 1 / scale : Pack<float>{});
    });

    Pack<float> misfit{};
    const bool implicit = system.confidence.has_value();
    pass(x_.data(), residual_.data(), [&](Index e, Pack<float> scores) {
      const Pack<float> target = load(&targets_[e]), error = target - scores;
      const Pack<float> extra = implicit ? target : Pack<float>{};
      const Pack<float> slope = load(&weights_[e]) * error + extra;
      misfit += error * (slope + extra) - extra;
      return slope;
    });
    each([&](Index j) {
      const Pack<float> x = load(&x_[j]), diagonal = load(&diagonal_[j]);
      misfit += (diagonal - load(&ridge_[j])) * x * x;
      store(&residual_[j], load(&residual_[j]) + load(&pull_[j]) - diagonal * x);
    });
    return sum_lanes(misfit);
  }

  // Steps until the residual has shrunk by `tolerance`, and moves `relaxation` times that far.
  // Returns the change in the misfit.
  double descend(Index steps, float tolerance, float relaxation) {
    double gain = 0;
    float size = residual_size(), keep = 0;
    const float enough = tolerance * tolerance * size;
    for (Index s = 0; s < steps && size > enough; ++s) {
      Pack<float> curvatures{};
      each([&](Index j) {
        const Pack<float> direction =
            load(&inverse_[j]) * load(&residual_[j]) + keep * load(&direction_[j]);
        store(&direction_[j], direction);
        store(&product_[j], load(&diagonal_[j]) * direction);
        curvatures += load(&product_[j]) * direction;
      });
      // The last step needs only the curvature, which is half a pass.
      const bool last = s + 1 == steps;
      pass(direction_.data(), last ? nullptr : product_.data(), [&](Index e, Pack<float> scores) {
        const Pack<float> weighted = load(&weights_[e]) * scores;
        curvatures += weighted * scores;
        return weighted;
      });
      const float curvature = sum_lanes(curvatures);
      if (!(curvature > 1e-6f * size)) break;
      const float length = size / curvature;
      gain += double(length) * size;
      each([&](Index j) {
        store(&change_[j], load(&change_[j]) + length * load(&direction_[j]));
        store(&residual_[j], load(&residual_[j]) - length * load(&product_[j]));
      });
      const float before = std::exchange(size, residual_size());
      keep = size / before;
    }
    Pack<float> penalty{};
    each([&](Index j) {
      const Pack<float> x = load(&x_[j]), change = relaxation * load(&change_[j]);
      penalty += change * (load(&ridge_[j]) * (x + x + change) - 2 * load(&pull_[j]));
      store(&x_[j], x + change);
    });
    return -relaxation * (2 - relaxation) * gain - sum_lanes(penalty);
  }

  const float* solution() const { return x_.data(); }

 private:
  static constexpr int step = lanes<float>;
  static constexpr Index lookahead = 16;

  template <class Body>
  [[gnu::always_inline]] void each(Body&& body) const {
    for (Index j = 0, size = size_; j < size; j += step) body(j);
  }

  float residual_size() const {
    Pack<float> sum{};
    each([&](Index j) { sum += load(&inverse_[j]) * load(&residual_[j]) * load(&residual_[j]); });
    return sum_lanes(sum);
  }

  // Pads the entries to whole registers with ones of no weight, and returns the total weight.
  float list_entries(const RowSystem system, Index i) {
    const Index first = system.rows.begin(i), count = system.rows.count(i);
    count_ = round_up(count, step);
    if (Index(sources_.size()) < count_ + lookahead) {
      sources_.resize(count_ + lookahead);
      weights_.resize(count_ + lookahead);
      targets_.resize(count_ + lookahead);
    }
    // Past the row's end come the next row's vectors, which are then fetched in good time.
    const Index listed = std::min(count_ + lookahead, system.rows.entries() - first);
    for (Index e = 0; e < listed; ++e)
      sources_[e] = system.vectors.row(system.rows.indices[first + e]);
    std::fill(sources_.data() + listed, sources_.data() + count_ + lookahead, system.vectors.data);
    float* __restrict const weights = weights_.data();
    float* __restrict const targets = targets_.data();
    for (Index e = 0; e < count; ++e) weights[e] = system.weight(first + e);
    for (Index e = 0; e < count; ++e) targets[e] = system.target(first + e);
    for (Index e = count; e < count_; ++e) weights[e] = targets[e] = 0;
    Pack<float> total{};
    for (Index e = 0; e < count_; e += step) total += load(weights + e);
    return sum_lanes(total);
  }

  // out += Σ slope · v, with slopes = slopes_of(e, v · vector) for a register of entries at a time.
  template <class Slopes>
  [[gnu::always_inline]] void pass(const float* vector, float* out, Slopes&& slopes_of) const {
    const Index width = width_, count = count_;
    Pack<float> bias_sum{};
    for (Index e = 0; e < count; e += step) {
      const float* rows[step];
      unroll<step>([&](int r) { rows[r] = sources_[e + r]; });
      // Requests are spread among the arithmetic: a burst of them would stall it.
      const auto fetch = [&](Index j, int half) {
        const auto ahead = &sources_[e + lookahead + half * step / 2 + (j & step) / 4];
        unroll<step / 4>([&](int r) { __builtin_prefetch(ahead[r] + j); });
      };
      Pack<float> sums[step] = {};
      for (Index j = 0; j < width; j += step) {
        const Pack<float> part = load(vector + j);
        unroll<step>([&](int r) { sums[r] += part * load(rows[r] + j); });
        fetch(j, 0);
        if (!out) fetch(j, 1);
      }
      const Pack<float> slopes = slopes_of(e, sum_each(sums) + vector[width]);
      if (!out) continue;
      bias_sum += slopes;
      unroll<step>([&](int r) { sums[r] = broadcast(slopes[r]); });
      for (Index j = 0; j < width; j += step) {
        Pack<float> halves[2] = {load(out + j), sums[1] * load(rows[1] + j)};
        unroll<step>([&](int r) {
          if (r != 1) halves[r % 2] += sums[r] * load(rows[r] + j);
        });
        store(out + j, halves[0] + halves[1]);
        fetch(j, 1);
      }
    }
    if (out) out[width] += sum_lanes(bias_sum);
  }

  Index width_ = 0, size_ = 0, count_ = 0;
  std::vector<const float*> sources_;
  Buffer<float> weights_, targets_;
  Buffer<float> x_, change_, residual_, direction_, product_, ridge_, diagonal_, inverse_, pull_;
};

// Improves `start` into `factors`, and `biases` in place, and returns the rows' total misfit. The
// vectors must fill whole registers, and any base must be diagonal. `moments` holds the mean of v²
// over the entries, which preconditions.
inline double refine_rows(RowSystem system, Span<const float> moments, Index steps, float tolerance,
                          float relaxation, Dense<const float> start, Dense<float> factors,
                          Span<float> biases) {
  system.check();
  const Index n_rows = system.rows.rows, width = system.vectors.cols;
  require(width % lanes<float> == 0 && moments.size == width && factors.cols == width &&
              factors.rows == n_rows && start.rows == n_rows && start.cols == width &&
              biases.size == n_rows,
          "refine_rows: shapes do not match");
  std::vector<double> misfits(n_rows);
  parallel_for_with<RowGradients>(n_rows, rows_for_work(system.rows, width + 16),
                                  [&](Index begin, Index end, RowGradients& row) {
                                    for (Index i = begin; i < end; ++i) {
                                      misfits[i] = row.start(system, i, moments.data, start.row(i),
                                                             biases[i]);
                                      misfits[i] += row.descend(steps, tolerance, relaxation);
                                      std::copy_n(row.solution(), width, factors.row(i));
                                      biases[i] = row.solution()[width];
                                    }
                                  });
  return std::accumulate(misfits.begin(), misfits.end(), 0.0);
}

}  // namespace lrcore
