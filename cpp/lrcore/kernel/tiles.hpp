// Tiles of a kernel matrix between rows, dense or sparse, and landmarks.
#pragma once

#include <limits>
#include <variant>

#include "lrcore/core/parallel.hpp"
#include "lrcore/kernel/comparisons.hpp"
#include "lrcore/kernel/decay.hpp"

namespace lrcore {

template <class T>
using Rows = std::variant<Dense<const T>, Csr<T>>;

template <class T>
std::pair<Index, Index> shape_of(const Rows<T>& rows) {
  return std::visit([](const auto& matrix) { return std::pair{matrix.rows, matrix.cols}; }, rows);
}

// What becomes of a sum s: a distance d (s itself, or expanded from a product), exp(−γ d),
// (γ s + coef0)^degree, s over the row's norm, or Matérn's function of √(γ d) with the smoothness
// coef0. With `given`, the rows are the kernel's values.
enum class Finish { distance, exponential, polynomial, cosine, matern, given };

template <class T>
struct Landmarks {
  Rows<T> points;            // times `scale`: in panels, or sparse as features × landmarks
  Span<const double> norms;  // of those points: L1 for absolute differences, else squared
  Term term;
  Finish finish;
  double scale, gamma, coef0;
  Index degree;

  Index count() const { return norms.size; }
  Index padded() const { return round_up(count(), panel_width<T>); }

  void check(const Rows<T>& rows) const {
    const Index features = shape_of(rows).second;
    const auto shape = shape_of(points);
    require(count() > 0 && features > 0, "a kernel needs a landmark and a feature");
    if (finish == Finish::given) {
      require(rows.index() == 0 && features == count(), "kernel values do not match the landmarks");
    } else if (const auto* panels = std::get_if<0>(&points)) {
      require(shape.first == padded() / panel_width<T> * features &&
                  shape.second == panel_width<T> && panels->stride == panels->cols,
              "the rows do not match the landmarks' panels");
    } else {
      require(rows.index() == 1 && shape == std::pair{features, count()},
              "the rows do not match the sparse landmarks");
    }
  }

  // Rows per tile: few enough to stay in cache and to share out, enough for BLAS's rate.
  Index tile_rows(const Rows<T>& rows) const {
    const auto [size, features] = shape_of(rows);
    const Index depth = count() + (points.index() == 0 ? features : 0);
    const Index most = std::min<Index>({rows_for_work(double(depth) * count(), 2e9),
                                        rows_for_work(depth, 1 << 21), count() > 640 ? 512 : 256});
    const Index fewest = rows_for_work(double(depth + 32) * count(), 1 << 20);
    return round_up(std::min(most, std::max(fewest, ceil_div(size, 4))), group_rows);
  }
};

// While it lives, this thread rounds denormals to zero. Kernel values underflow often, and
// arithmetic on denormals is many times slower.
class FlushDenormals {
#if defined(__SSE2__)
  unsigned saved_ = _mm_getcsr();

 public:
  FlushDenormals() { _mm_setcsr(saved_ | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved_); }
#endif
};

// One thread's workspace.
template <class T>
class KernelTile {
 public:
  // The kernel between rows [begin, end) and the landmarks, valid until the next call.
  Dense<T> compute(const Rows<T>& rows, Index begin, Index end, const Landmarks<T>& landmarks) {
    const Index size = end - begin, count = landmarks.count();
    const Dense<T> tile = scratch(values_, round_up(size, group_rows), landmarks.padded());
    if (landmarks.finish == Finish::given) {
      for (Index i = 0; i < size; ++i)
        std::copy_n(std::get<0>(rows).row(begin + i), count, tile.row(i));
    } else {
      row_norms_.assign(tile.rows, 0);
      with_constant<3>(Index(landmarks.term) + 1, [&](auto number) {
        compare<Term(number - 1)>(rows, begin, end, landmarks, tile);
      });
      finish(landmarks, tile.row_range(0, size));
    }
    return tile.row_range(0, size).col_range(0, count);
  }

 private:
  template <Term term>
  void compare(const Rows<T>& rows, Index begin, Index end, const Landmarks<T>& landmarks,
               Dense<T> tile) {
    if (const auto* panels = std::get_if<0>(&landmarks.points))
      return compare_dense<term>(dense_rows(rows, begin, end), T(landmarks.scale), *panels, tile,
                                 row_norms_.data(), staged_);
    for (Index i = begin; i < end; ++i) {
      sums_.assign(tile.cols, 0);
      if (term != Term::product) std::copy_n(landmarks.norms.data, landmarks.count(), sums_.data());
      row_norms_[i - begin] = compare_sparse<term>(std::get<1>(rows), i, landmarks.scale,
                                                   std::get<1>(landmarks.points), sums_.data());
      std::copy(sums_.begin(), sums_.end(), tile.row(i - begin));
    }
  }

  Dense<const T> dense_rows(const Rows<T>& rows, Index begin, Index end) {
    if (const auto* dense = std::get_if<0>(&rows)) return dense->row_range(begin, end);
    const Csr<T>& sparse = std::get<1>(rows);
    const Dense<T> expanded = scratch(expanded_, end - begin, sparse.cols);
    fill(expanded, 0);
    for (Index i = begin; i < end; ++i)
      for (Index e = sparse.begin(i); e < sparse.end(i); ++e)
        expanded(i - begin, sparse.indices[e]) = sparse.values[e];
    return expanded;
  }

  void finish(const Landmarks<T>& landmarks, Dense<T> tile) {
    const T gamma = T(landmarks.gamma), rate = T(-landmarks.gamma * std::numbers::log2e);
    const T coef0 = T(landmarks.coef0);
    const Matern<T> matern(landmarks.coef0);
    const bool expand = landmarks.term == Term::product;
    if (expand) {
      norms_.resize(tile.cols);
      std::copy(landmarks.norms.begin(), landmarks.norms.end(), norms_.begin());
    }
    for (Index i = 0; i < tile.rows; ++i) {
      const T norm = T(row_norms_[i]);
      // Each sum goes through `function`, and then a panel's registers through `together`.
      const auto apply = [row = tile.row(i), width = tile.cols](auto function, auto... together) {
        for (Index j = 0; j < width; j += panel_width<T>) {
          Pack<T> x[panel_packs];
          unroll<panel_packs>(
              [&](int p) { x[p] = function(load(row + j + p * lanes<T>), j + p * lanes<T>); });
          (together(x), ...);
          unroll<panel_packs>([&](int p) { store(row + j + p * lanes<T>, x[p]); });
        }
      };
      const auto distance = [=, norms = norms_.data()](Pack<T> sum, Index j) {
        return expand ? (load(norms + j) + norm) - T(2) * sum : sum;
      };
      if (landmarks.finish == Finish::distance) {
        apply(distance);
      } else if (landmarks.finish == Finish::exponential) {
        const auto power = [=](Pack<T> sum, Index j) {
          return at_most(at_least(rate * distance(sum, j), least_power<T>), T(0));
        };
        apply(power, [](auto& x) { powers_of_two<T>(x); });
      } else if (landmarks.finish == Finish::matern) {
        apply([=](Pack<T> sum, Index j) { return gamma * distance(sum, j); }, matern);
      } else if (landmarks.finish == Finish::cosine) {
        const T inverse = norm > 0 ? 1 / std::sqrt(norm) : 0;
        apply([=](Pack<T> sum, Index) { return sum * inverse; });
      } else {
        apply([=, degree = landmarks.degree](Pack<T> sum, Index) {
          Pack<T> base = gamma * sum + coef0, result = base;
          for (Index power = degree - 1; power > 0; power /= 2, base *= base)
            if (power % 2) result *= base;
          return result;
        });
      }
    }
  }

  Buffer<T> values_, expanded_, norms_;
  std::vector<double> row_norms_, sums_;
  StagedRows<T> staged_;
};

template <class T>
T least_of(const T* values, Index size) {
  Pack<T> least = broadcast(values[0]);
  Index j = 0;
  for (; j + lanes<T> <= size; j += lanes<T>)
    least = load(values + j) < least ? load(values + j) : least;
  T result = values[0];
  if (j > 0) unroll<lanes<T>>([&](int lane) { result = std::min<T>(result, least[lane]); });
  for (; j < size; ++j) result = std::min(result, values[j]);
  return result;
}

// Each row's nearest landmark (the first, of equals), and the distance as `landmarks` measures it.
template <class T>
void nearest_landmarks(Rows<T> rows, Landmarks<T> landmarks, Span<Code> nearest, Span<T> distance) {
  landmarks.check(rows);
  require(nearest.size == shape_of(rows).first && distance.size == nearest.size,
          "nearest_landmarks: shapes do not match");
  parallel_for_with<KernelTile<T>>(
      nearest.size, landmarks.tile_rows(rows), [&](Index begin, Index end, KernelTile<T>& work) {
        const Dense<T> tile = work.compute(rows, begin, end, landmarks);
        for (Index i = 0; i < tile.rows; ++i) {
          const T* row = tile.row(i);
          const T least = least_of(row, tile.cols);
          Index j = 0;
          while (j + lanes<T> < tile.cols && !any_lane(load(row + j) == least)) j += lanes<T>;
          while (j + 1 < tile.cols && row[j] != least) ++j;
          nearest[begin + i] = Code(j);
          distance[begin + i] = std::max(least, T(0));
        }
      });
}

}  // namespace lrcore
