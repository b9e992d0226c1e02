// A small positive semidefinite system A x = b, built from gathered rows and solved by Cholesky.
//
//   equations.reset(size);
//   equations.add_entries(vectors, indices, count, weight_of, coefficient_of);
//   equations.diagonal(j) += ridge;
//   equations.factor();     // A = Uᵀ U
//   equations.forward();    // b ← U⁻ᵀ b; adding N(0, I) to b here makes x a draw from N(A⁻¹b, A⁻¹)
//   equations.backward(x);  // x = U⁻¹ b
//
// Rows are padded to whole registers, and only the upper triangle counts. One register-blocked
// rank update does most of both the accumulation and the factorisation.
#pragma once

#include <cmath>
#include <limits>

#include "lrcore/core/simd.hpp"

namespace lrcore {

class NormalEquations {
 public:
  // Sets A and b to zero.
  void reset(Index size) {
    width_ = round_up(size, step);
    if (size != size_) panel_.assign(panel_rows * width_, 0);
    size_ = size;
    matrix_.assign(width_ * width_, 0);
    for (auto* vector : {&right_, &inverse_pivots_, &solution_}) vector->assign(width_, 0);
  }

  float* right() { return right_.data(); }
  float* row(Index i) { return matrix_.data() + i * width_; }
  float& diagonal(Index i) { return row(i)[i]; }

  // A += scale · symmetric
  void add_matrix(Dense<const float> symmetric, float scale = 1) {
    for (Index i = 0; i < symmetric.rows; ++i) {
      const Index left = i / step * step;
      add_scaled(row(i) + left, scale, symmetric.row(i) + left, symmetric.cols - left);
    }
  }

  // A += Σ weight_of(e) · v vᵀ and b += Σ coefficient_of(e) · v, for v = vectors[indices[e]] and
  // e in [0, count). No weight may be negative. An unknown past the vectors' end is a bias: v = 1.
  template <class Weight, class Coefficient>
  void add_entries(Dense<const float> vectors, const Code* indices, Index count, Weight&& weight_of,
                   Coefficient&& coefficient_of) {
    const Index size = size_, cols = vectors.cols, whole = cols / step * step;
    float* const right = right_.data();
    for (Index first = 0; first < count; first += panel_rows) {
      const Index rows = std::min(panel_rows, count - first);
      for (Index e = first; e < first + rows; ++e) {
        const float* source = vectors.row(indices[e]);
        float* target = panel_.data() + (e - first) * width_;
        const float root = std::sqrt(float(weight_of(e))), coefficient = coefficient_of(e);
        for (Index j = 0; j < whole; j += step) {
          const Pack<float> part = load(source + j);
          store(target + j, root * part);
          store(right + j, load(right + j) + coefficient * part);
        }
        for (Index j = whole; j < size; ++j) {
          const float value = j < cols ? source[j] : 1;
          target[j] = root * value;
          right[j] += coefficient * value;
        }
      }
      for (Index top = 0; top < size; top += block) update_rows(top, panel_.data(), rows, 1);
    }
  }

  // Replaces A by U. An unknown that rounding leaves undetermined is dropped, and solves to 0.
  [[gnu::noinline]] void factor() {
    constexpr float least_pivot_share = 16 * std::numeric_limits<float>::epsilon();
    Pack<float> lane{};
    for (int l = 0; l < step; ++l) lane[l] = float(l);
    const Index width = width_;
    for (Index top = 0; top < size_; top += block) {
      const Index left = top / step * step;
      float floors[block];
      unroll<block>([&](int r) { floors[r] = least_pivot_share * diagonal(top + r); });
      update_rows(top, matrix_.data(), top, -1);
      // The corner is factored in scalars, and then applied to the rest of its rows.
      float corner[block][block], inverses[block];
      unroll<block>([&](int r) {
        unroll<block>([&](int c) {
          if (c < r) return;
          corner[r][c] = row(top + r)[top + c];
          unroll<block>([&](int k) { corner[r][c] -= k < r ? corner[k][r] * corner[k][c] : 0; });
          if (c == r) inverses[r] = corner[r][r] > floors[r] ? 1 / std::sqrt(corner[r][r]) : 0;
          corner[r][c] *= inverses[r];
        });
        inverse_pivots_[top + r] = inverses[r];
      });
      float* const rows = row(top);
      for (Index j = left; j < width; j += step) {
        Pack<float> parts[block];
        unroll<block>([&](int r) {
          parts[r] = load(rows + r * width + j);
          unroll<block>([&](int k) {
            if (k < r) parts[r] -= corner[k][r] * parts[k];
          });
          // The diagonal and what lies left of it become 0, so that whole registers can be used.
          parts[r] = lane > float(top + r - j) ? parts[r] * inverses[r] : Pack<float>{};
          store(rows + r * width + j, parts[r]);
        });
      }
    }
  }

  // b ← U⁻ᵀ b
  [[gnu::noinline]] void forward() {
    float* const right = right_.data();
    const Index width = width_;
    for (Index top = 0; top < size_; top += block) {
      const float* rows = row(top);
      float solved[block];
      unroll<block>([&](int r) {
        solved[r] = right[top + r];
        unroll<block>([&](int k) {
          if (k < r) solved[r] -= rows[k * width + top + r] * solved[k];
        });
        solved[r] *= inverse_pivots_[top + r];
      });
      for (Index j = top / step * step; j < width; j += step) {
        Pack<float> part = load(right + j);
        unroll<block>([&](int r) { part -= solved[r] * load(rows + r * width + j); });
        store(right + j, part);
      }
    }
    for (Index j = 0; j < width; ++j) right[j] *= inverse_pivots_[j];
  }

  // out = U⁻¹ b
  [[gnu::noinline]] void backward(float* out) {
    float* const solution = solution_.data();
    const Index width = width_;
    std::fill_n(solution, width, 0.0f);
    for (Index top = round_up(size_, block) - block; top >= 0; top -= block) {
      const float* rows = row(top);
      Pack<float> sums[block] = {};
      for (Index j = width - step; j + step > top + block; j -= step)
        unroll<block>([&](int r) { sums[r] += load(rows + r * width + j) * load(solution + j); });
      float solved[block];
      unroll<block>([&](int from_last) {
        const int r = block - 1 - from_last;
        solved[r] = right_[top + r] - sum_lanes(sums[r]);
        unroll<block>([&](int k) {
          if (k > r) solved[r] -= rows[r * width + top + k] * solved[k];
        });
        solved[r] *= inverse_pivots_[top + r];
      });
      std::copy_n(solved, block, solution + top);
    }
    std::copy_n(solution, size_, out);
  }

  void solve(float* out) {
    factor();
    forward();
    backward(out);
  }

 private:
  static constexpr int step = lanes<float>, block = 4;
  static constexpr Index panel_rows = 64;

  // A[top .. top + block, left .. left + Packs registers) += sign · (panelᵀ panel) there.
  template <int Packs>
  void update_tile(Index top, Index left, const float* panel, Index rows, float sign) {
    // A narrow tile takes several rows at a time, to hide the latency of the additions.
    constexpr int chains = Packs == 1 ? 3 : 1;
    const Index width = width_;
    Pack<float> sums[chains][block][Packs] = {};
    const auto add = [&](int chain, const float* source) {
      Pack<float> parts[Packs];
      unroll<Packs>([&](int p) { parts[p] = load(source + left + p * step); });
      unroll<block>([&](int r) {
        const Pack<float> value = broadcast(source[top + r]);
        unroll<Packs>([&](int p) { sums[chain][r][p] += value * parts[p]; });
      });
    };
    Index e = 0;
    for (; e + chains <= rows; e += chains)
      unroll<chains>([&](int chain) { add(chain, panel + (e + chain) * width); });
    for (; chains > 1 && e < rows; ++e) add(0, panel + e * width);
    float* const tile = row(top) + left;
    unroll<block>([&](int r) {
      unroll<Packs>([&](int p) {
        unroll<chains - 1>([&](int chain) { sums[0][r][p] += sums[chain + 1][r][p]; });
        float* target = tile + r * width + p * step;
        store(target, load(target) + sign * sums[0][r][p]);
      });
    });
  }

  [[gnu::noinline]] void update_rows(Index top, const float* panel, Index rows, float sign) {
    for (Index left = top / step * step; left < width_ && rows > 0;) {
      const Index remaining = (width_ - left) / step;
      const Index packs = remaining == 4 ? 2 : std::min<Index>(remaining, 3);
      with_constant<3>(packs,
                       [&](auto count) { update_tile<count>(top, left, panel, rows, sign); });
      left += packs * step;
    }
  }

  Index size_ = 0, width_ = 0;
  Buffer<float> matrix_, panel_, right_, inverse_pivots_, solution_;
};

}  // namespace lrcore
