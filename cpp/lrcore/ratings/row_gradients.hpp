// A few preconditioned conjugate-gradient steps on each row of a RowSystem, from a warm start.
// A step costs one pass over the row's entries, O(entries · rank), and never raises its objective.
#pragma once

#include <numeric>

#include "lrcore/ratings/row_entries.hpp"

namespace lrcore {

struct Refinement {
  const float* moments;  // the mean of v² over the entries, which preconditions
  Index steps;
  float tolerance;   // a row stops once its residual has shrunk by this
  float relaxation;  // and then moves this many times as far
};

// The state of one row. Each vector holds the factors and then a register that starts with the
// bias. A pass may be made in several visits, which changes no bit of the result.
class RowGradients {
 public:
  Index row = 0;
  double misfit = 0;  // the objective without its ridges and pulls

  void start(const RowSystem& system, Index i, const float* factors, float bias) {
    row = i, first_ = system.rows.begin(i), count_ = system.rows.count(i);
    width_ = system.vectors.cols, size_ = width_ + step;
    for (auto* vector : {&x_, &change_, &residual_, &direction_, &product_, &ridge_, &diagonal_,
                         &inverse_, &pull_})
      vector->assign(size_, 0);
    std::copy_n(factors, width_, x_.data());
    x_[width_] = bias;
    passes_ = visited_ = 0, gain_ = 0;
    total_ = total_weight_ = Pack<float>{};
  }

  // Takes the pass on towards this column, in whole runs; at the last column, to its end.
  void visit(const RowSystem& system, RowEntries& entries, Index column, Index steps) {
    constexpr Index run = 32;
    Index end = column < system.rows.cols ? visited_ : count_;
    while (end + run < count_ && system.rows.indices[first_ + end + run] < column) end += run;
    if (end == visited_) return;
    entries.list(system, first_ + visited_, end - visited_, passes_ == 0);
    visited_ = end;
    Pack<float> total = total_, total_weight = total_weight_;
    if (passes_ == 0) {
      const bool implicit = system.confidence.has_value();
      entries.pass(x_.data(), residual_.data(), [&](Index e, Pack<float> scores) {
        const Pack<float> target = entries.targets(e), error = target - scores;
        const Pack<float> extra = implicit ? target : Pack<float>{};
        const Pack<float> slope = entries.weights(e) * error + extra;
        total += error * (slope + extra) - extra, total_weight += entries.weights(e);
        return slope;
      });
    } else {
      // The last step needs only the curvature, which is half a pass.
      float* const out = passes_ == steps ? nullptr : product_.data();
      entries.pass(direction_.data(), out, [&](Index e, Pack<float> scores) {
        const Pack<float> weighted = entries.weights(e) * scores;
        total += weighted * scores;
        return weighted;
      });
    }
    total_ = total, total_weight_ = total_weight;
  }

  // Ends a pass. Either begins the next and returns true, or leaves the solution.
  bool turn(const RowSystem& system, const Refinement& options) {
    float keep = 0;
    if (passes_ == 0) {
      find_residual(system, options.moments);
      energy_ = residual_energy();
      enough_ = options.tolerance * options.tolerance * energy_;
    } else if (const float curvature = sum_lanes(total_); curvature > 1e-6f * energy_) {
      take_step(energy_ / curvature);
      const float before = std::exchange(energy_, residual_energy());
      keep = energy_ / before;
    } else {
      energy_ = 0;
    }
    const bool goes_on = passes_ < options.steps && energy_ > enough_;
    goes_on ? begin_step(keep) : finish(options.relaxation);
    return goes_on;
  }

  const float* solution() const { return x_.data(); }

 private:
  static constexpr int step = lanes<float>;

  template <class Body>
  [[gnu::always_inline]] void each(Body&& body) const {
    for (Index j = 0, size = size_; j < size; j += step) body(j);
  }

  void sum_bias_lanes(Buffer<float>& vector) const {
    store(&vector[width_], Pack<float>{sum_lanes(load(&vector[width_]))});
  }

  float residual_energy() const {
    Pack<float> sum{};
    each([&](Index j) { sum += load(&inverse_[j]) * load(&residual_[j]) * load(&residual_[j]); });
    return sum_lanes(sum);
  }

  // Adds what does not come from the entries, and makes the preconditioner.
  void find_residual(const RowSystem& system, const float* moments) {
    if (system.pulls) std::copy_n(system.pulls->row(row), system.unknowns(), pull_.data());
    for (Index j = 0; j < width_; ++j) ridge_[j] = system.ridge(row, j);
    ridge_[width_] = system.bias_ridge.value_or(0);
    diagonal_ = ridge_;
    if (system.base)
      for (Index j = 0; j < width_; ++j) diagonal_[j] += (*system.base)(j, j);
    const float total_weight = sum_lanes(total_weight_);
    for (Index j = 0; j < width_; ++j) inverse_[j] = diagonal_[j] + total_weight * moments[j];
    if (system.bias_ridge) inverse_[width_] = diagonal_[width_] + total_weight;
    sum_bias_lanes(residual_);
    Pack<float> total = total_;
    each([&](Index j) {
      const Pack<float> scale = load(&inverse_[j]), x = load(&x_[j]),
                        diagonal = load(&diagonal_[j]);
      store(&inverse_[j], scale > std::numeric_limits<float>::min() ? 1 / scale : Pack<float>{});
      total += (diagonal - load(&ridge_[j])) * x * x;
      store(&residual_[j], load(&residual_[j]) + load(&pull_[j]) - diagonal * x);
    });
    misfit = sum_lanes(total);
  }

  void begin_step(float keep) {
    Pack<float> curvatures{};
    each([&](Index j) {
      const Pack<float> direction =
          load(&inverse_[j]) * load(&residual_[j]) + keep * load(&direction_[j]);
      store(&direction_[j], direction);
      store(&product_[j], load(&diagonal_[j]) * direction);
      curvatures += load(&product_[j]) * direction;
    });
    total_ = curvatures, visited_ = 0, ++passes_;
  }

  void take_step(float length) {
    gain_ += double(length) * energy_;
    sum_bias_lanes(product_);
    each([&](Index j) {
      store(&change_[j], load(&change_[j]) + length * load(&direction_[j]));
      store(&residual_[j], load(&residual_[j]) - length * load(&product_[j]));
    });
  }

  void finish(float relaxation) {
    Pack<float> penalty{};
    each([&](Index j) {
      const Pack<float> x = load(&x_[j]), change = relaxation * load(&change_[j]);
      penalty += change * (load(&ridge_[j]) * (x + x + change) - 2 * load(&pull_[j]));
      store(&x_[j], x + change);
    });
    misfit -= relaxation * (2 - relaxation) * gain_ + sum_lanes(penalty);
  }

  Pack<float> total_{}, total_weight_{};  // the pass's misfit or curvature, and the first's weights
  Index first_ = 0, count_ = 0, visited_ = 0, passes_ = 0, width_ = 0, size_ = 0;
  float energy_ = 0, enough_ = 0;
  double gain_ = 0;
  Buffer<float> x_, change_, residual_, direction_, product_, ridge_, diagonal_, inverse_, pull_;
};

// Improves `start` into `factors`, and `biases` in place, and returns the rows' total misfit. The
// vectors must fill whole registers, and any base must be diagonal.
//
// Where the vectors outgrow the cache, long rows make their passes together, a band of columns at
// a time, so that a vector is fetched from memory once for many rows.
inline double refine_rows(RowSystem system, Span<const float> moments, Index steps, float tolerance,
                          float relaxation, Dense<const float> start, Dense<float> factors,
                          Span<float> biases) {
  system.check();
  const Index n_rows = system.rows.rows, n_columns = system.rows.cols, width = system.vectors.cols;
  require(width % lanes<float> == 0 && moments.size == width && factors.cols == width &&
              factors.rows == n_rows && start.rows == n_rows && start.cols == width &&
              biases.size == n_rows,
          "refine_rows: shapes do not match");
  const Refinement options{moments.data, steps, tolerance, relaxation};
  const Index band = rows_for_work(width, 1 << 17), long_row = band / 4;
  const bool banded = n_columns > 8 * band && system.rows.entries() > n_rows * long_row / 4;
  // A group uses each vector some 32 times. No bit depends on it, so it may follow the threads.
  const Index groups = std::max(system.rows.entries() / (32 * n_columns + 1), n_rows / 4096) + 1;
  const Index tasks = banded ? round_up(groups, 4 * std::max(thread_limit, 1))
                             : ceil_div(n_rows, rows_for_work(system.rows, width + 16));
  const std::vector<Index> bounds = balanced_bounds(system.rows, tasks);
  std::vector<double> misfits(n_rows);
  struct Workspace {
    RowEntries entries;
    std::vector<RowGradients> rows;
  };
  parallel_for_with<Workspace>(tasks, 1, [&](Index task, Index, Workspace& work) {
    const auto is_solved = [&](RowGradients& row) {
      if (row.turn(system, options)) return false;
      std::copy_n(row.solution(), width, factors.row(row.row));
      biases[row.row] = row.solution()[width], misfits[row.row] = row.misfit;
      return true;
    };
    Index waiting = 0;
    for (Index i = bounds[task]; i < bounds[task + 1]; ++i) {
      if (waiting == Index(work.rows.size())) work.rows.emplace_back();
      RowGradients& row = work.rows[waiting];
      row.start(system, i, start.row(i), biases[i]);
      if (banded && system.rows.count(i) > long_row) {
        ++waiting;
        continue;
      }
      do row.visit(system, work.entries, n_columns, steps);
      while (!is_solved(row));
    }
    while (waiting) {
      for (Index column = band; column < n_columns + band; column += band) {
        for (Index r = 0; r < waiting; ++r) work.rows[r].visit(system, work.entries, column, steps);
        poll_interrupt();
      }
      for (Index r = waiting - 1; r >= 0; --r)
        if (is_solved(work.rows[r])) std::swap(work.rows[r], work.rows[--waiting]);
    }
  });
  return std::accumulate(misfits.begin(), misfits.end(), 0.0);
}

}  // namespace lrcore
