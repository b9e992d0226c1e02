// The product of two sparse matrices, one row at a time.
#pragma once

#include <utility>

#include "lrcore/core/parallel.hpp"

namespace lrcore {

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
    const Index width = b.cols, end = a.end(row);
    Index terms = 0;
    for (Index e = a.begin(row); e < end; ++e) {
      if (e + 4 < end) __builtin_prefetch(b.indptr + a.indices[e + 4]);
      if (e + 2 < end) {
        const Index next = std::max<Index>(b.end(a.indices[e + 2]) - 8, 0);
        __builtin_prefetch(b.indices + next);
        __builtin_prefetch(b.values + next);
      }
      const float weight = a.values[e];
      const Index begin = b.begin(a.indices[e]);
      for (Index f = b.end(a.indices[e]) - 1; f >= begin && b.indices[f] >= first; --f) {
        sums[b.indices[f]] += weight * b.values[f];
        columns[std::min(terms++, width)] = b.indices[f];
      }
    }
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
  parallel_for_with<ProductRow>(a.rows, 64, [&](Index begin, Index end, ProductRow& row) {
    for (Index i = begin; i < end; ++i) {
      if (!pattern.count(i)) continue;
      const float* sums = row.compute(a, i, b);
      for (Index e = pattern.begin(i); e < pattern.end(i); ++e) out[e] = sums[pattern.indices[e]];
    }
  });
}

}  // namespace lrcore
