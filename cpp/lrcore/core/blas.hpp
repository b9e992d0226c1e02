// BLAS and LAPACK through a table filled at start-up, so that no BLAS is linked or bundled.
// The wrappers take row-major views. Call them per tile, never per row.
#pragma once

#include <atomic>
#include <climits>
#include <string>
#include <thread>

#include "lrcore/core/arrays.hpp"

namespace lrcore::blas {

template <class T>
struct Routines {
  using C = const char*;
  using I = const int*;
  using In = const T*;
  void (*gemm)(C, C, I, I, I, In, In, I, In, I, In, T*, I);
  void (*syrk)(C, C, I, I, In, In, I, In, T*, I);
  void (*trmm)(C, C, C, C, I, I, In, In, I, T*, I);
  void (*trsm)(C, C, C, C, I, I, In, In, I, T*, I);
  void (*potrf)(C, I, T*, I, int*);
  void (*pstrf)(C, I, T*, I, int*, int*, In, T*, int*);
  void (*trtri)(C, C, I, T*, I, int*);
};

template <class T>
inline Routines<T> routines{};

// Fills the table for T; find("sgemm") returns that routine's address.
template <class T, class Find>
void load_routines(Find&& find) {
  const auto set = [&]<class Routine>(Routine& routine, const char* name) {
    routine = reinterpret_cast<Routine>(find((sizeof(T) == 4 ? "s" : "d") + std::string(name)));
  };
  set(routines<T>.gemm, "gemm");
  set(routines<T>.syrk, "syrk");
  set(routines<T>.trmm, "trmm");
  set(routines<T>.trsm, "trsm");
  set(routines<T>.potrf, "potrf");
  set(routines<T>.pstrf, "pstrf");
  set(routines<T>.trtri, "trtri");
}

// Held during each call: wheels of OpenBLAS abort past 64 concurrent callers.
class Turn {
 public:
  Turn() {
    while (callers_++ >= 48) {
      --callers_;
      std::this_thread::yield();
    }
  }
  ~Turn() { --callers_; }
  Turn(const Turn&) = delete;

 private:
  static inline std::atomic<int> callers_{0};
};

inline int narrow(Index value) {
  require(value <= INT_MAX, "a matrix dimension exceeds BLAS's limit of 2^31 - 1");
  return int(value);
}

template <class T>
int leading(Dense<T> m) {
  return narrow(std::max<Index>({m.stride, m.cols, 1}));
}

template <class T>
using Input = std::type_identity_t<Dense<const T>>;
template <class T>
using Scalar = std::type_identity_t<T>;

enum Form : char { plain = 'N', transposed = 'T' };

// out = alpha · form_a(a) · form_b(b) + beta · out
template <class T>
void gemm(Input<T> a, Form form_a, Input<T> b, Form form_b, Dense<T> out, Scalar<T> alpha = 1,
          Scalar<T> beta = 0) {
  const int m = narrow(out.rows), n = narrow(out.cols);
  const int k = narrow(form_a == plain ? a.cols : a.rows);
  const int lda = leading(a), ldb = leading(b), ldc = leading(out);
  const char ta = form_a, tb = form_b;
  const Turn turn;
  routines<T>.gemm(&tb, &ta, &n, &m, &k, &alpha, b.data, &ldb, a.data, &lda, &beta, out.data, &ldc);
}

// Lower triangle of out = alpha · form(a) · form(a)ᵀ + beta · out
template <class T>
void syrk(Input<T> a, Form form, Dense<T> out, Scalar<T> alpha = 1, Scalar<T> beta = 0) {
  const int n = narrow(out.rows), k = narrow(form == plain ? a.cols : a.rows);
  const int lda = leading(a), ldc = leading(out);
  const Turn turn;
  routines<T>.syrk("U", form == plain ? "T" : "N", &n, &k, &alpha, a.data, &lda, &beta, out.data,
                   &ldc);
}

template <class T, class Routine>
void apply_triangle(Routine routine, Dense<T> x, Input<T> lower, Form form) {
  const int m = narrow(x.cols), n = narrow(x.rows), lda = leading(lower), ldb = leading(x);
  const char trans = form;
  const T one = 1;
  const Turn turn;
  routine("L", "U", &trans, "N", &m, &n, &one, lower.data, &lda, x.data, &ldb);
}

// x ← x · form(lower)
template <class T>
void trmm(Dense<T> x, Input<T> lower, Form form) {
  apply_triangle(routines<T>.trmm, x, lower, form);
}

// x ← x · form(lower)⁻¹
template <class T>
void trsm(Dense<T> x, Input<T> lower, Form form) {
  apply_triangle(routines<T>.trsm, x, lower, form);
}

// Overwrites the lower triangle with its Cholesky factor; false unless positive definite.
template <class T>
bool potrf(Dense<T> matrix) {
  require(matrix.rows == matrix.cols, "potrf: the matrix must be square");
  const int n = narrow(matrix.rows), lda = leading(matrix);
  int info = 0;
  const Turn turn;
  routines<T>.potrf("U", &n, matrix.data, &lda, &info);
  return info == 0;
}

// The same with pivots, which it lists from 1, until none is above `least`. Returns their number.
template <class T>
Index pstrf(Dense<T> matrix, T least, Span<Code> pivots) {
  require(matrix.rows == matrix.cols && pivots.size == matrix.rows, "pstrf: shapes do not match");
  const int n = narrow(matrix.rows), lda = leading(matrix);
  std::vector<T> work(2 * matrix.rows);
  int rank = 0, info = 0;
  const Turn turn;
  routines<T>.pstrf("U", &n, matrix.data, &lda, pivots.data, &rank, &least, work.data(), &info);
  return rank;
}

// Overwrites the lower triangle, which must have no zero on its diagonal, with its inverse.
template <class T>
void trtri(Dense<T> lower) {
  require(lower.rows == lower.cols, "trtri: the matrix must be square");
  const int n = narrow(lower.rows), lda = leading(lower);
  int info = 0;
  const Turn turn;
  routines<T>.trtri("U", "N", &n, lower.data, &lda, &info);
}

}  // namespace lrcore::blas
