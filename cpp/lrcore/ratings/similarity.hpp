// One row of similarities at a time, over the columns that two rows both hold.
//
// A row costs the summed lengths of its columns, and memory in proportion to the number of rows.
// The similarity of a to b has the same bits as that of b to a.
#pragma once

#include <cmath>

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

// Similarities are whole multiples of 1 / 32767. So rounding noise neither breaks a tie nor makes
// a neighbour of a stranger, and the k-th largest is found in 15 counting passes.
using Level = std::int16_t;
inline constexpr int top_level = 32767;

struct Similarity {
  Csr<float> queries;  // the values to compare, one row for each user or item that may be asked for
  Csr<float> columns;  // those of every possible neighbour, transposed
  bool own;            // query i is neighbour i, and so is left out of its own row
  bool recenter;       // subtract each side's mean over the shared columns
  double shrinkage;    // λ in (n − 1) / (n − 1 + λ), for n shared columns

  Index neighbors() const { return columns.cols; }

  void check(Span<const Code> rows) const {
    require(queries.cols == columns.rows && (!own || queries.rows == columns.cols),
            "similarity: shapes do not match");
    for (const Code row : rows)
      require(row >= 0 && row < queries.rows, "similarity: a row is out of range");
  }
};

// A thread's workspace. Its sums are zero between calls.
class SimilaritySums {
 public:
  // Calls visit(neighbour, level) for the non-zero similarities to neighbours in [first, last).
  template <class Visit>
  void for_each(const Similarity& similarity, Index row, Index first, Index last, Visit&& visit) {
    const Index step = similarity.recenter ? 2 : 1;
    sums_.resize(step * similarity.neighbors());
    const Index work = find_runs(similarity, row, first, last);
    similarity.recenter ? accumulate<2>(similarity.columns) : accumulate<1>(similarity.columns);
    const auto finish = [&](Index neighbor) {
      Quad* sums = &sums_[step * neighbor];
      if (sums[0][0] == 0) return;
      const Level level = level_of(sums, similarity);
      sums[0] = sums[step - 1] = Quad{};
      if (level != 0 && !(similarity.own && neighbor == row)) visit(neighbor, level);
    };
    if (work >= last - first) {
      for (Index neighbor = first; neighbor < last; ++neighbor) finish(neighbor);
    } else {
      for (const Run& run : runs_)
        for (Index e = run.begin; e < run.end; ++e) finish(similarity.columns.indices[e]);
    }
  }

 private:
  using Quad = PackOf<float, 16>::type;

  // The query's value in one column, and the entries of that column to compare it with.
  struct Run {
    float value;
    Index begin, end;
  };

  Index find_runs(const Similarity& similarity, Index row, Index first, Index last) {
    const auto &queries = similarity.queries, &columns = similarity.columns;
    runs_.clear();
    Index work = 0;
    for (Index e = queries.begin(row); e < queries.end(row); ++e) {
      const Code* begin = columns.indices + columns.begin(queries.indices[e]);
      const Code* end = columns.indices + columns.end(queries.indices[e]);
      if (first > 0) begin = std::lower_bound(begin, end, first);
      if (last < columns.cols) end = std::lower_bound(begin, end, last);
      runs_.push_back({queries.values[e], begin - columns.indices, end - columns.indices});
      work += end - begin;
    }
    return work;
  }

  // Per neighbour, (n, Σa², Σb², Σab) and then, if Step is 2, (n, Σa, Σb, Σa).
  template <int Step>
  void accumulate(const Csr<float>& columns) {
    using Lanes = PackOf<std::int32_t, 16>::type;
    Quad* __restrict sums = sums_.data();
    const Code* indices = columns.indices;
    const float* values = columns.values;
    for (const auto [a, begin, end] : runs_) {
      const Quad fixed = {1, a, 0, a};
#pragma GCC unroll 4
      for (Index e = begin; e < end; ++e) {
        const Quad b = values[e] - Quad{};
        const Quad left = Lanes{0, 0, -1, 0} ? b : fixed, right = Lanes{0, 0, -1, -1} ? b : fixed;
        Quad* target = sums + Step * Index(indices[e]);
        target[0] += left * right;
        if constexpr (Step == 2) target[1] += left;
      }
    }
  }

  static Level level_of(const Quad* sums, const Similarity& similarity) {
    const double n = sums[0][0];
    double aa = sums[0][1], bb = sums[0][2], ab = sums[0][3];
    if (similarity.recenter) {
      const double a = sums[1][1], b = sums[1][2];
      // A spread within the rounding error of the sums is that of equal values.
      const auto spread = [&](double squares, double sum) {
        const double found = n * squares - sum * sum;
        return found > 2e-7 * std::min(n + 8, 1e4) * n * squares ? found : 0;
      };
      aa = spread(aa, a), bb = spread(bb, b), ab = n * ab - a * b;
    }
    const bool shrinks = similarity.shrinkage > 0;
    const double above = shrinks ? ab * (n - 1) : ab;
    if (above == 0 || !(aa * bb > 0) || !std::isfinite(above)) return 0;
    const double below = std::sqrt(aa * bb) * (shrinks ? n - 1 + similarity.shrinkage : 1);
    // The offset keeps simple fractions, such as 1/2, away from the point where rounding turns.
    const double raised = std::clamp(above / below, -1.0, 1.0) * top_level + (top_level + 0.53);
    return Level(int(raised) - top_level);
  }

  Buffer<Quad> sums_;
  std::vector<Run> runs_;
};

// Writes the similarities of each of `rows` into its slot of `out`, which must start as zeros.
inline void similarity_rows(Similarity similarity, Span<const Code> rows, Span<const Code> slots,
                            Dense<Level> out) {
  similarity.check(rows);
  require(slots.size == rows.size && out.cols == similarity.neighbors(),
          "similarity_rows: shapes do not match");
  parallel_for_with<SimilaritySums>(rows.size, 1, [&](Index i, Index, SimilaritySums& sums) {
    require(slots[i] >= 0 && slots[i] < out.rows, "similarity_rows: a slot is out of range");
    sums.for_each(similarity, rows[i], 0, out.cols,
                  [&](Index neighbor, Level level) { out(slots[i], neighbor) = level; });
  });
}

}  // namespace lrcore
