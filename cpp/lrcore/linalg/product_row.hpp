// The product of two sparse matrices, one row at a time.
#pragma once

#include <utility>

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

// Calls add(column, term) for each term of a row of a · b, in the columns from `first` on.
template <class T = float, class Add>
[[gnu::always_inline]] inline void for_each_term(const Csr<float>& a, Index row,
                                                 const Csr<float>& b, Add&& add, Code first = 0) {
  constexpr Index ahead = 8, line = 64 / sizeof(float), lines = 4;
  const Code* const columns = b.indices;
  const float* const values = b.values;
  for (Index e = a.begin(row), stored = a.entries(), end = a.end(row); e < end; ++e) {
    // Rows of b lie far apart. Those of the next row of a are fetched too, as it often comes next.
    if (e + 2 * ahead < stored) __builtin_prefetch(b.indptr + a.indices[e + 2 * ahead]);
    if (e + ahead < stored) {
      const Index low = b.begin(a.indices[e + ahead]), high = b.end(a.indices[e + ahead]);
      unroll<lines>([&](int back) {
        const Index at = std::max(high - 1 - back * line, low);
        __builtin_prefetch(columns + at);
        __builtin_prefetch(values + at);
      });
    }
    const T weight = a.values[e];
    const Index begin = b.begin(a.indices[e]);
    Index f = b.end(a.indices[e]);
    for (; f - 4 >= begin && columns[f - 4] >= first; f -= 4) {
      const Index later = std::max(f - 2 * lines * line, begin);
      __builtin_prefetch(columns + later);
      __builtin_prefetch(values + later);
      unroll<4>([&](int k) { add(columns[f - 1 - k], weight * values[f - 1 - k]); });
    }
    for (; f > begin && columns[f - 1] >= first; --f) add(columns[f - 1], weight * values[f - 1]);
  }
}

// Holds a row of a · b as a dense array. Where the row has few terms, so has the work.
class ProductRow {
 public:
  // Sums the row, in the columns from `first` on. Sums may be read, and set to zero.
  float* compute(const Csr<float>& a, Index row, const Csr<float>& b, Code first = 0) {
    clear();
    if (Index(sums_.size()) < b.cols) sums_.resize(b.cols);
    if (Index(columns_.size()) <= b.cols) columns_.resize(b.cols + 1);
    float* const sums = sums_.data();
    Code* const columns = columns_.data();
    const Index width = b.cols;
    Index terms = 0;
    const auto add = [&](Code column, float term) {
      sums[column] += term;
      columns[std::min(terms++, width)] = column;
    };
    for_each_term(a, row, b, add, first);
    terms_ = terms, first_ = first, width_ = width;
    return sums;
  }

  struct Entries {
    Code* columns;
    float* values;
    Index size;
  };

  // The sums that are not zero, in no order. They may be changed, and last until the next row.
  Entries drain() {
    const bool sweeps = terms_ > width_;
    const Index count = sweeps ? width_ - first_ : terms_;
    if (Index(values_.size()) < count) values_.resize(count);
    Code* const columns = columns_.data();
    float *const sums = sums_.data(), *const values = values_.data();
    Index size = 0;
    for (Index t = 0; t < count; ++t) {
      const Code column = sweeps ? Code(first_ + t) : columns[t];
      const float sum = std::exchange(sums[column], 0.0f);
      columns[size] = column, values[size] = sum;
      size += sum != 0;  // no branch, since half of them would be guessed wrong
    }
    terms_ = 0;
    return {columns, values, size};
  }

 private:
  void clear() {
    constexpr Index fills_per_store = 16;  // a fill is this much quicker than scattered stores
    if (terms_ * fills_per_store > width_ - first_) {
      std::fill(sums_.begin() + first_, sums_.begin() + width_, 0.0f);
    } else {
      for (Index t = 0; t < terms_; ++t) sums_[columns_[t]] = 0;
    }
    terms_ = 0;
  }

  Buffer<float> sums_, values_;
  std::vector<Code> columns_;  // where the first `width_` terms went
  Index terms_ = 0, first_ = 0, width_ = 0;
};

// The entries of a · b at `pattern`, in its order.
inline void sampled_sparse_products(Pattern pattern, Csr<float> a, Csr<float> b, Span<float> out) {
  require(a.cols == b.rows && pattern.rows == a.rows && pattern.cols == b.cols &&
              out.size == pattern.entries(),
          "sampled_sparse_products: shapes do not match");
  parallel_for_with<Buffer<float>>(a.rows, 64, [&](Index begin, Index end, Buffer<float>& buffer) {
    float* const sums = scratch(buffer, 1, b.cols).data;
    for (Index i = begin; i < end; ++i) {
      if (!pattern.count(i)) continue;
      // The other sums are never read, and so need no clearing.
      for (Index e = pattern.begin(i); e < pattern.end(i); ++e) sums[pattern.indices[e]] = 0;
      for_each_term(a, i, b, [&](Code column, float term) { sums[column] += term; });
      for (Index e = pattern.begin(i); e < pattern.end(i); ++e) out[e] = sums[pattern.indices[e]];
    }
  });
}

}  // namespace lrcore
