// Exact neighbours in a few dimensions: each query walks a k-d tree, nearer branch first.
#pragma once

#include <bit>

#include "lrcore/graph/kd_tree.hpp"
#include "lrcore/graph/neighbor_lists.hpp"

namespace lrcore {

template <class T>
struct TreeWalk {
  const KdTree<T>& tree;
  const NeighborLists<T>& lists;
  Index query = 0;
  T point[box_columns] = {};

  void scan(Index p) const {
    constexpr int packs = panel_rows / lanes<T>;
    const T* panel = tree.panels.row(p);
    Pack<T> sums[packs] = {};
    for (Index c = 0; c < tree.columns(); ++c)
      unroll<packs>([&](int i) {
        const Pack<T> gap = load(panel + c * panel_rows + i * lanes<T>) - point[c];
        sums[i] += gap * gap;
      });
    T distances[panel_rows];
    unsigned within = 0;
    unroll<packs>([&](int i) {
      store(distances + i * lanes<T>, sums[i]);
      within |= lane_bits<T>(sums[i] <= lists.radius(query)) << i * lanes<T>;
    });
    for (; within; within &= within - 1) {
      const int i = std::countr_zero(within);
      lists.offer(query, distances[i], tree.order[p * panel_rows + i]);
    }
  }

  void visit(Node node) const {
    if (node.size() == 1) return scan(node.begin);
    // A box and a row sum their squares in different orders.
    constexpr T shrink = 1 - box_columns * std::numeric_limits<T>::epsilon();
    const Node children[2] = {node.left(), node.right()};
    const T bounds[2] = {shrink * tree.box_distance(point, children[0], tree.columns()),
                         shrink * tree.box_distance(point, children[1], tree.columns())};
    const int nearer = bounds[1] < bounds[0];
    for (const int side : {nearer, 1 - nearer})
      if (bounds[side] < lists.radius(query) ||
          lists.admits(query, bounds[side], tree.lowest[children[side].id()]))
        visit(children[side]);
  }
};

// Queries are taken in `sequence`, a kd_order, so that one finds the last one's nodes in cache.
template <class T>
void search_tree(Dense<const T> queries, Span<const Code> sequence, KdTree<T> tree,
                 NeighborLists<T> lists) {
  lists.check(queries.rows);
  tree.check(tree.order.size, queries.cols);
  require(sequence.size == queries.rows && queries.cols <= box_columns,
          "search_tree: shapes do not match");
  parallel_for(queries.rows, rows_for_work(lists.length(), 2048), [&](Index begin, Index end) {
    TreeWalk<T> walk{tree, lists};
    for (Index i = begin; i < end; ++i) {
      const Index next = sequence[std::min(i + 1, end - 1)];
      __builtin_prefetch(queries.row(next));
      lists.prefetch(next);
      walk.query = sequence[i];
      std::copy_n(queries.row(walk.query), queries.cols, walk.point);
      walk.visit(tree.root());
    }
  });
}

}  // namespace lrcore
