// Eigen views of our arrays. Apart from arrays.hpp because Eigen is slow to compile.
//
// Eigen peels loops by address, so the bits of a reduction or an exp over a caller's array vary
// from run to run. Do those on Eigen's own matrices or a Buffer, or through simd.hpp.
#pragma once

#include <Eigen/Core>

#include "lrcore/core/arrays.hpp"

namespace lrcore {

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
template <class T>
using Vector = Eigen::Matrix<T, Eigen::Dynamic, 1>;

template <class T>
auto as_eigen(Dense<T> m) {
  using Plain = Matrix<std::remove_const_t<T>>;
  using Target = std::conditional_t<std::is_const_v<T>, const Plain, Plain>;
  return Eigen::Map<Target, 0, Eigen::OuterStride<>>(m.data, m.rows, m.cols,
                                                     Eigen::OuterStride<>(m.stride));
}

template <class T>
auto as_eigen(T* data, Index size) {
  using Plain = Vector<std::remove_const_t<T>>;
  return Eigen::Map<std::conditional_t<std::is_const_v<T>, const Plain, Plain>>(data, size);
}

}  // namespace lrcore
