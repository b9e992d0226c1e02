// A few preconditioned conjugate-gradient steps on each row of a RowSystem, from a warm start.
// A step costs one pass over the row's entries, O(entries · rank), and never raises its objective.
#pragma once

#include <numeric>

#include "lrcore/ratings/row_entries.hpp"

namespace lrcore {

// What all rows share. Here and in a row's state, a vector holds the factors and then a register
// that starts with the bias.
struct Refinement {
  Index steps;
  float tolerance;   // a row stops once its residual has shrunk by this
  float relaxation;  // and then moves this many times as far
  Buffer<float> ridge_shape, bias_ridge, base, moments;

  void describe(const RowSystem& system, const float* mean_squares) {
    const Index width = system.vectors.cols;
    for (auto* vector : {&ridge_shape, &bias_ridge, &base, &moments})
      vector->assign(width + lanes<float>, 0);
    for (Index j = 0; j < width; ++j) {
      ridge_shape[j] = system.ridge_shape ? (*system.ridge_shape)[j] : 1;
      base[j] = system.base ? (*system.base)(j, j) : 0;
      moments[j] = mean_squares[j];
    }
    bias_ridge[width] = system.bias_ridge.value_or(0);
    moments[width] = system.bias_ridge.has_value();
  }
};

// The state of one row. A pass may be made in several visits, which changes no bit of the result.
class RowGradients {
 public:
  Index row = 0;
  double misfit = 0;  // the objective without its ridges and pulls

  void start(const RowSystem& system, Index i, const float* factors, float bias) {
    row = i, first_ = system.rows.begin(i), count_ = system.rows.count(i);
    width_ = system.vectors.cols;
    storage_.resize(n_vectors * (width_ + step));
    each([&](const Part& part) {
      part.set(x, part.j < width_ ? load(factors + part.j) : Pack<float>{bias});
      for (const Vector vector : {change, residual, direction, pull})
        part.set(vector, Pack<float>{});
    });
    if (system.pulls) std::copy_n(system.pulls->row(i), system.unknowns(), at(pull));
    passes_ = visited_ = 0, gain_ = 0;
    total_ = total_weight_ = Pack<float>{};
  }

  // Takes the pass on towards this column, in whole runs; at the last column, to its end.
  void visit(const RowSystem& system, Index column, Index steps) {
    constexpr Index run = 32;
    Index stop = column < system.rows.cols ? visited_ : count_;
    while (stop + run < count_ && system.rows.indices[first_ + stop + run] < column) stop += run;
    const Index begin = first_ + std::exchange(visited_, stop), end = first_ + stop;
    if (begin == end) return;
    Pack<float> total = total_, total_weight = total_weight_;
    if (passes_ == 0) {
      const bool implicit = system.confidence.has_value();
      const float* offsets = system.offsets && !implicit ? system.offsets->data : nullptr;
      pass_entries(system, begin, end, at(x), offsets, at(residual), [&](EntryLanes entries) {
        const Pack<float> extra = implicit ? entries.present : Pack<float>{};
        const Pack<float> error =
            (implicit ? extra : entries.of(system.rows.values)) - entries.scores;
        const Pack<float> slope = entries.weights * error + extra;
        total += error * (slope + extra) - extra, total_weight += entries.weights;
        return slope;
      });
    } else {
      // The last step needs only the curvature, which is half a pass.
      float* const out = passes_ == steps ? nullptr : at(product);
      pass_entries(system, begin, end, at(direction), nullptr, out, [&](EntryLanes entries) {
        const Pack<float> weighted = entries.weights * entries.scores;
        total += weighted * entries.scores;
        return weighted;
      });
    }
    total_ = total, total_weight_ = total_weight;
  }

  // Asks for the entries that the next visit starts with: too few in a row for the CPU to foresee.
  void expect(const RowSystem& system) const {
    constexpr Index line = floats_per_line, lines = 6;
    for (Index e = visited_; e < std::min(count_, visited_ + lines * line); e += line) {
      __builtin_prefetch(system.rows.indices + first_ + e);
      if (passes_ == 0 || system.confidence) __builtin_prefetch(system.rows.values + first_ + e);
    }
  }

  // Ends a pass. Either begins the next and returns true, or leaves the solution.
  bool turn(const RowSystem& system, const Refinement& shared) {
    float keep = 0;
    if (passes_ == 0) {
      energy_ = find_residual(system.ridges[row], shared);
      enough_ = shared.tolerance * shared.tolerance * energy_;
    } else if (const float curvature = sum_lanes(total_); curvature > 1e-6f * energy_) {
      const float before = std::exchange(energy_, take_step(energy_ / curvature));
      keep = energy_ / before;
    } else {
      energy_ = 0;
    }
    const bool goes_on = passes_ < shared.steps && energy_ > enough_;
    goes_on ? begin_step(keep, shared) : finish(shared.relaxation);
    return goes_on;
  }

  const float* solution() { return at(x); }

 private:
  static constexpr int step = lanes<float>;
  enum Vector { x, change, residual, direction, product, ridge, inverse, pull, n_vectors };

  // One register of each vector, from unknown j on.
  struct Part {
    float* data;
    Index size, j;

    Pack<float> operator[](Vector vector) const { return load(data + vector * size + j); }
    Pack<float> of(const Buffer<float>& shared) const { return load(&shared[j]); }
    void set(Vector vector, Pack<float> pack) const { store(data + vector * size + j, pack); }
  };

  float* at(Vector vector) { return storage_.data() + vector * (width_ + step); }

  template <class Body>
  [[gnu::always_inline]] void each(Body&& body) {
    for (Part part{storage_.data(), width_ + step, 0}; part.j < part.size; part.j += step)
      body(part);
  }

  void sum_bias_lanes(Vector vector) {
    store(at(vector) + width_, Pack<float>{sum_lanes(load(at(vector) + width_))});
  }

  // Adds what does not come from the entries, makes the preconditioner, and returns the energy.
  float find_residual(float row_ridge, const Refinement& shared) {
    sum_bias_lanes(residual);
    const float total_weight = sum_lanes(total_weight_);
    Pack<float> total = total_, energy{};
    each([&](const Part& part) {
      const Pack<float> own = row_ridge * part.of(shared.ridge_shape) + part.of(shared.bias_ridge);
      const Pack<float> base = part.of(shared.base), start = part[x];
      const Pack<float> scale = own + base + total_weight * part.of(shared.moments);
      const Pack<float> scaling =
          scale > std::numeric_limits<float>::min() ? 1 / scale : Pack<float>{};
      const Pack<float> left = part[residual] + part[pull] - (own + base) * start;
      total += base * start * start, energy += scaling * left * left;
      part.set(ridge, own), part.set(inverse, scaling), part.set(residual, left);
    });
    misfit = sum_lanes(total);
    return sum_lanes(energy);
  }

  void begin_step(float keep, const Refinement& shared) {
    Pack<float> curvatures{};
    each([&](const Part& part) {
      const Pack<float> way = part[inverse] * part[residual] + keep * part[direction];
      const Pack<float> image = (part[ridge] + part.of(shared.base)) * way;
      part.set(direction, way), part.set(product, image);
      curvatures += image * way;
    });
    total_ = curvatures, visited_ = 0, ++passes_;
  }

  // Returns the new energy.
  float take_step(float length) {
    gain_ += double(length) * energy_;
    sum_bias_lanes(product);
    Pack<float> energy{};
    each([&](const Part& part) {
      const Pack<float> left = part[residual] - length * part[product];
      energy += part[inverse] * left * left;
      part.set(change, part[change] + length * part[direction]), part.set(residual, left);
    });
    return sum_lanes(energy);
  }

  void finish(float relaxation) {
    Pack<float> penalty{};
    each([&](const Part& part) {
      const Pack<float> start = part[x], move = relaxation * part[change];
      penalty += move * (part[ridge] * (start + start + move) - 2 * part[pull]);
      part.set(x, start + move);
    });
    misfit -= relaxation * (2 - relaxation) * gain_ + sum_lanes(penalty);
  }

  Pack<float> total_{}, total_weight_{};  // the pass's misfit or curvature, and the first's weights
  Index first_ = 0, count_ = 0, visited_ = 0, passes_ = 0, width_ = 0;
  float energy_ = 0, enough_ = 0;
  double gain_ = 0;
  Buffer<float> storage_;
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
  Refinement shared{steps, tolerance, relaxation, {}, {}, {}, {}};
  shared.describe(system, moments.data);
  const Index band = rows_for_work(width, 1 << 18), long_row = band / 4;
  const bool banded = n_columns > 8 * band && system.rows.entries() > n_rows * long_row / 4;
  // A group uses each vector some 32 times. No bit depends on it, so it may follow the threads.
  const Index groups = std::max(system.rows.entries() / (32 * n_columns + 1), n_rows / 4096) + 1;
  const Index tasks = banded ? round_up(groups, 4 * std::max(thread_limit, 1))
                             : ceil_div(n_rows, rows_for_work(system.rows, width + 16));
  const std::vector<Index> bounds = balanced_bounds(system.rows, tasks);
  std::vector<double> misfits(n_rows);
  using Workspace = std::vector<RowGradients>;
  parallel_for_with<Workspace>(tasks, 1, [&](Index task, Index, Workspace& rows) {
    const auto is_solved = [&](RowGradients& row) {
      if (row.turn(system, shared)) return false;
      std::copy_n(row.solution(), width, factors.row(row.row));
      biases[row.row] = row.solution()[width], misfits[row.row] = row.misfit;
      return true;
    };
    Index waiting = 0;
    for (Index i = bounds[task]; i < bounds[task + 1]; ++i) {
      if (waiting == Index(rows.size())) rows.emplace_back();
      RowGradients& row = rows[waiting];
      for (Index j = 0; j < width && i + 2 < n_rows; j += floats_per_line) {
        __builtin_prefetch(start.row(i + 2) + j);
        __builtin_prefetch(factors.row(i + 2) + j, 1);
      }
      row.start(system, i, start.row(i), biases[i]);
      if (banded && system.rows.count(i) > long_row) {
        ++waiting;
        continue;
      }
      do row.visit(system, n_columns, steps);
      while (!is_solved(row));
    }
    while (waiting) {
      for (Index column = band; column < n_columns + band; column += band) {
        for (Index r = 0; r < waiting; ++r) {
          rows[(r + 2) % waiting].expect(system);
          rows[r].visit(system, column, steps);
        }
        poll_interrupt();
      }
      for (Index r = waiting - 1; r >= 0; --r)
        if (is_solved(rows[r])) std::swap(rows[r], rows[--waiting]);
    }
  });
  return std::accumulate(misfits.begin(), misfits.end(), 0.0);
}

// out[j] = Σ_i weights[i] · matrix(i, j)², summed over tiles of rows in float64.
inline void weighted_squares(Dense<const float> matrix, Span<const float> weights,
                             Span<double> out) {
  require(weights.size == matrix.rows && out.size == matrix.cols,
          "weighted_squares: shapes do not match");
  std::fill(out.begin(), out.end(), 0.0);
  constexpr Index tile = 512;
  parallel_sum_with<Buffer<float>>(
      matrix.rows, tile, out, [&](Index begin, Index end, double* total, Buffer<float>& buffer) {
        buffer.assign(matrix.cols, 0);
        float* __restrict const sums = buffer.data();
        for (Index i = begin; i < end; ++i)
          for (Index j = 0; j < matrix.cols; ++j)
            sums[j] += weights[i] * matrix(i, j) * matrix(i, j);
        for (Index j = 0; j < matrix.cols; ++j) total[j] += sums[j];
      });
}

}  // namespace lrcore
