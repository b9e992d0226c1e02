// Exact neighbours by products of all pairs, a tile at a time: the method for data without
// structure. Centred copies in 16 or 32 bits screen the pairs; the rows themselves decide.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <mutex>

#include "lrcore/core/blas.hpp"
#include "lrcore/core/parallel.hpp"
#include "lrcore/graph/distance.hpp"
#include "lrcore/graph/neighbor_lists.hpp"
#include "lrcore/graph/rounded_products.hpp"

namespace lrcore {

// The share of two rows' squared lengths by which rounding may move a float32 estimate of their
// squared distance. Errors grow as the root of the number of terms; this is many times that.
inline float screening_slack(Index features) {
  return 8 * std::numeric_limits<float>::epsilon() * std::sqrt(float(features + 16));
}

// Screened values stop here, so that a wild cell's square stays finite. That only shortens
// distances, and so keeps every lower bound.
inline constexpr float screened_limit = 0x1p50f;

// out = (rows − centre) · scale, and halves = half of each result's squared length.
template <class T>
void centre_rows(Dense<const T> rows, Span<const T> centre, T scale, Dense<float> out,
                 Span<float> halves) {
  require(centre.size == rows.cols && out.rows == rows.rows && out.cols == rows.cols &&
              halves.size == rows.rows,
          "centre_rows: shapes do not match");
  parallel_for(rows.rows, rows_for_work(rows.cols), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      for (Index j = 0; j < rows.cols; ++j) {
        const T value = (rows(i, j) - centre[j]) * scale;
        out(i, j) = float(std::min<T>(std::max<T>(value, -screened_limit), screened_limit));
      }
      halves[i] = dot(out.row(i), out.row(i), rows.cols) / 2;
    }
  });
}

// Rows, with what centre_rows made of them.
template <class T>
struct Screened {
  Dense<const T> exact;
  Dense<const float> centred;
  Span<const float> halves;

  void check(Index features) const {
    require(exact.cols == features && centred.cols == features && centred.rows == exact.rows &&
                halves.size == exact.rows,
            "search_tiles: shapes do not match");
  }
};

// A pair is within a query's radius only if product − half of the row ≥ the query's floor.
template <class T>
class TileScan {
 public:
  TileScan(const Screened<T>& queries, const Screened<T>& rows, T scale, NeighborLists<T> lists,
           float slack)
      : queries_(queries),
        rows_(rows),
        lists_(lists),
        unit_(double(scale) * scale / 2),
        shrink_(1 - slack) {}

  // products(i, j) belongs to query top + i and row left + j.
  void forward(Dense<float> products, Index top, Index left, Buffer<float>& buffer) const {
    const float* halves = rows_.halves.data + left;
    Shortlist shortlist;
    for (Index i = 0; i < products.rows; ++i) {
      const Index q = top + i;
      const float* product = products.row(i);
      const float start = starting_floor(q, product, halves, products.cols, buffer);
      const float floor = std::max(start, floor_of(q));
      const auto score = [&](Index j, auto get) {
        return get(product + j) - shrink_ * get(halves + j);
      };
      sift(
          products.cols, [&](Index j, auto get) { return score(j, get) >= floor; },
          [&](Index j) { enlist(shortlist, {q, left + j, score(j, number_at)}); });
    }
    decide(shortlist);
  }

  // The same products, for query left + j and row top + i.
  void backward(Dense<float> products, Index top, Index left, Buffer<float>& buffer) const {
    float* floors = scratch(buffer, 1, products.cols).data;
    for (Index j = 0; j < products.cols; ++j) floors[j] = floor_of(left + j);
    Shortlist shortlist;
    for (Index i = 0; i < products.rows; ++i) {
      const float* product = products.row(i);
      const float half = shrink_ * rows_.halves[top + i];
      sift(
          products.cols,
          [&](Index j, auto get) { return get(product + j) - half >= get(floors + j); },
          [&](Index j) { enlist(shortlist, {left + j, top + i, product[j] - half}); });
    }
    decide(shortlist);
  }

 private:
  static constexpr float no_floor = -std::numeric_limits<float>::infinity();
  static float number_at(const float* at) { return *at; }

  struct Candidate {
    Index query, row;
    float score;
  };

  // Pairs wait here while their rows and lists are fetched from memory.
  struct Shortlist {
    std::array<Candidate, 32> waiting;
    std::size_t size = 0;
  };

  float floor_of(Index q) const {
    return shrink_ * queries_.halves[q] - float(lists_.radius(q) * unit_);
  }

  [[gnu::always_inline]] void enlist(Shortlist& shortlist, Candidate pair) const {
    for (const T* row : {queries_.exact.row(pair.query), rows_.exact.row(pair.row)}) {
      __builtin_prefetch(row);
      __builtin_prefetch(row + std::min<Index>(rows_.exact.cols - 1, 64 / sizeof(T)));
    }
    lists_.prefetch(pair.query);
    shortlist.waiting[shortlist.size] = pair;
    if (++shortlist.size == shortlist.waiting.size()) decide(shortlist);
  }

  [[gnu::noinline]] void decide(Shortlist& shortlist) const {
    for (std::size_t at = 0; at < shortlist.size; ++at) {
      const auto [q, row, score] = shortlist.waiting[at];
      if (score >= floor_of(q) && lists_.admits(q, 0, row))
        lists_.offer(q, squared_distance(queries_.exact, q, rows_.exact, row), row);
    }
    shortlist.size = 0;
  }

  // An empty list would admit every row. The best row of each of k + 1 groups gives a floor that
  // k rows besides the query itself are sure to pass, which saves most of those exact distances.
  float starting_floor(Index q, const float* product, const float* halves, Index count,
                       Buffer<float>& buffer) const {
    const Index needed = lists_.length() + 1, groups = round_up(2 * needed, 16);
    const bool limited = 4 * queries_.halves[q] > screened_limit * screened_limit;
    if (std::isfinite(lists_.radius(q)) || count < groups || limited) return no_floor;
    float* best = scratch(buffer, 1, groups).data;
    std::fill_n(best, groups, no_floor);
    for (Index first = 0; first < count; first += groups)
      for (Index g = 0, end = std::min(groups, count - first); g < end; ++g)
        best[g] = std::max(best[g], product[first + g] - (2 - shrink_) * halves[first + g]);
    std::nth_element(best, best + groups - needed, best + groups);
    return best[groups - needed] - 2 * (1 - shrink_) * queries_.halves[q];
  }

  // Calls found(j) where passes(j) holds; `passes` reads a pack or a number through its `get`.
  template <class Passes, class Found>
  static void sift(Index count, Passes&& passes, Found&& found) {
    constexpr int width = lanes<float>;
    const auto pack = [](const float* at) { return load(at); };
    Index j = 0;
    for (; j + 4 * width <= count; j += 4 * width) {
      std::uint64_t passed = 0;
      unroll<4>([&](int p) {
        passed |= std::uint64_t{lane_bits<float>(passes(j + p * width, pack))} << p * width;
      });
      for (; passed; passed &= passed - 1) found(j + std::countr_zero(passed));
    }
    for (; j < count; ++j)
      if (passes(j, number_at)) found(j);
  }

  Screened<T> queries_, rows_;
  NeighborLists<T> lists_;
  double unit_;
  float shrink_;
};

// For a handful of queries one pass over the rows, with no screening, is the quickest.
// Returns whether every distance was finite, which shows that every value is.
template <class T>
bool search_directly(Dense<const T> queries, Dense<const T> rows, NeighborLists<T> lists) {
  lists.check(queries.rows);
  require(queries.cols == rows.cols, "search_directly: shapes do not match");
  std::mutex guard;
  bool finite = true;
  const Index tile = rows_for_work(queries.rows * rows.cols);
  parallel_for_with<Buffer<T>>(rows.rows, tile, [&](Index begin, Index end, Buffer<T>& buffer) {
    const Dense<T> distances = scratch(buffer, queries.rows, end - begin);
    for (Index j = begin; j < end; ++j)
      for (Index q = 0; q < queries.rows; ++q)
        distances(q, j - begin) = squared_distance(queries, q, rows, j);
    const std::lock_guard lock(guard);
    for (Index q = 0; q < queries.rows; ++q)
      for (Index j = begin; j < end; ++j) {
        const T distance = distances(q, j - begin);
        finite &= std::isfinite(distance);
        if (distance <= lists.radius(q)) lists.offer(q, distance, j);
      }
  });
  return finite;
}

// Where the queries are the rows, each product serves both of its ends.
template <class T>
void search_tiles(Screened<T> queries, Screened<T> rows, T scale, NeighborLists<T> lists) {
  const Index n_queries = queries.exact.rows, n_rows = rows.exact.rows, features = rows.exact.cols;
  lists.check(n_queries);
  queries.check(features);
  rows.check(features);
  const bool mutual = queries.centred.data == rows.centred.data && n_queries == n_rows;
  // Rounding the rows is a pass over them, which only enough queries repay.
  const bool rounded =
      std::min(n_queries, n_rows) >= 256 && RoundedRows::suits(rows.centred, rows.halves);
  const float slack = screening_slack(features) + (rounded ? RoundedRows::slack(features) : 0);
  const TileScan<T> scan(queries, rows, scale, lists, slack);
  RoundedRows rounded_rows, rounded_queries;
  if (rounded) rounded_rows = {rows.centred, rows.halves};
  if (rounded && !mutual) rounded_queries = {queries.centred, queries.halves};
  // Small sets take small tiles, to keep every thread busy.
  const Index most = features > 1 << 14 ? 128 : features > 128 ? 512 : 256;
  const Index side = std::clamp<Index>(round_up(n_rows / 8, RoundedRows::panel), 128, most);
  const Index height = std::min(n_queries, side);
  const Index down = ceil_div(n_queries, height), across = ceil_div(n_rows, side);
  // The lists have one right answer, so the order in which tiles reach them is free.
  std::vector<std::mutex> guards(down);
  struct Workspace {
    Buffer<float> products, line;
  };
  const auto visit = [&](Index a, Index b, Workspace& work) {
    const Index top = a * height, bottom = std::min(n_queries, top + height);
    const Index left = b * side, right = std::min(n_rows, left + side);
    Dense<float> products = scratch(work.products, bottom - top, side);
    products.cols = right - left;
    if (rounded) {
      (mutual ? rounded_rows : rounded_queries).multiply(top, rounded_rows, left, products);
    } else {
      blas::gemm<float>(queries.centred.row_range(top, bottom), blas::plain,
                        rows.centred.row_range(left, right), blas::transposed, products);
    }
    {
      const std::lock_guard lock(guards[a]);
      scan.forward(products, top, left, work.line);
    }
    if (!mutual || a == b) return;
    const std::lock_guard lock(guards[b]);
    scan.backward(products, top, left, work.line);
  };
  // Diagonal by diagonal, so that threads seldom want the same lists.
  const Index diagonals = mutual ? across / 2 + 1 : across;
  parallel_for_with<Workspace>(down * diagonals, 1, [&](Index tile, Index, Workspace& work) {
    const Index a = tile % down, shift = tile / down, b = (a + shift) % across;
    if (!(mutual && 2 * shift == across && b < a)) visit(a, b, work);
  });
}

}  // namespace lrcore
