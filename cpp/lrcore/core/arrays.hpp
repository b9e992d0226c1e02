// Views of arrays that the caller owns. `T` is const for inputs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <new>
#include <stdexcept>
#include <type_traits>
#include <vector>

namespace lrcore {

using Index = std::int64_t;  // sizes and offsets
using Code = std::int32_t;   // stored row and column numbers

// Reaches Python as ValueError.
inline void require(bool condition, const char* message) {
  if (!condition) [[unlikely]]
    throw std::invalid_argument(message);
}

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index step) { return ceil_div(value, step) * step; }

template <class T>
struct Span {
  T* data = nullptr;
  Index size = 0;

  T& operator[](Index i) const { return data[i]; }
  T* begin() const { return data; }
  T* end() const { return data + size; }
  operator Span<const T>() const { return {data, size}; }
};

// Row-major, with `stride` elements between rows.
template <class T>
struct Dense {
  T* data = nullptr;
  Index rows = 0, cols = 0, stride = 0;

  T* row(Index i) const { return data + i * stride; }
  T& operator()(Index i, Index j) const { return row(i)[j]; }
  Dense row_range(Index begin, Index end) const { return {row(begin), end - begin, cols, stride}; }
  Dense col_range(Index begin, Index end) const {
    return {data + begin, rows, end - begin, stride};
  }
  operator Dense<const T>() const { return {data, rows, cols, stride}; }
};

// Where a CSR matrix has entries: row i holds indices[begin(i) .. end(i)), sorted and in range.
struct Pattern {
  const Code* indptr = nullptr;
  const Code* indices = nullptr;
  Index rows = 0, cols = 0;

  Index begin(Index i) const { return indptr[i]; }
  Index end(Index i) const { return indptr[i + 1]; }
  Index count(Index i) const { return end(i) - begin(i); }
  Index entries() const { return indptr[rows]; }
};

template <class T>
struct Csr : Pattern {
  const T* values = nullptr;
};

template <class T>
struct CacheAligned {
  using value_type = T;
  static constexpr std::align_val_t alignment{64};

  CacheAligned() = default;
  template <class U>
  CacheAligned(const CacheAligned<U>&) {}
  T* allocate(std::size_t n) { return static_cast<T*>(::operator new(n * sizeof(T), alignment)); }
  void deallocate(T* pointer, std::size_t) { ::operator delete(pointer, alignment); }
  bool operator==(const CacheAligned&) const = default;
};

template <class T>
using Buffer = std::vector<T, CacheAligned<T>>;

// A rows × cols matrix in `buffer`, which grows if it must. Old contents stay as they are.
template <class T>
Dense<T> scratch(Buffer<T>& buffer, Index rows, Index cols) {
  if (Index(buffer.size()) < rows * cols) buffer.resize(rows * cols);
  return {buffer.data(), rows, cols, cols};
}

template <class T>
void fill(Dense<T> matrix, std::type_identity_t<T> value) {
  for (Index i = 0; i < matrix.rows; ++i) std::fill_n(matrix.row(i), matrix.cols, value);
}

}  // namespace lrcore
