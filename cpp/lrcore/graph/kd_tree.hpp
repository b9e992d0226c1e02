// A balanced k-d tree in arrays that the caller owns, shared by the searches.
//
// `order` lists the rows so that each run of 16, a panel, is a leaf. A node is a range of panels,
// split in the middle. `panels` holds the rows in that order, transposed within each panel.
#pragma once

#include <limits>
#include <numeric>

#include "lrcore/core/parallel.hpp"
#include "lrcore/core/simd.hpp"

namespace lrcore {

inline constexpr Index panel_rows = 16;
inline constexpr Index box_columns = 16;  // only this many leading columns split and bound

struct Node {
  Index begin, end;

  Index size() const { return end - begin; }
  Index middle() const { return (begin + end) / 2; }
  Node left() const { return {begin, middle()}; }
  Node right() const { return {middle(), end}; }
  Index id() const { return size() == 1 ? 2 * begin : 2 * middle() - 1; }
};

// The column that varies most over a sample of the listed rows.
template <class T>
Index widest_column(Dense<const T> points, const Code* listed, Index count) {
  const Index columns = std::min(points.cols, box_columns), step = ceil_div(count, 32 + count / 64);
  T sums[box_columns] = {}, squares[box_columns] = {};
  for (Index i = 0; i < count; i += step)
    for (Index c = 0; c < columns; ++c) {
      const T offset = points(listed[i], c) - points(listed[0], c);
      sums[c] += offset;
      squares[c] += offset * offset;
    }
  for (Index c = 0; c < columns; ++c) squares[c] -= sums[c] * sums[c] / T(ceil_div(count, step));
  return std::max_element(squares, squares + columns) - squares;
}

// Moves the `wanted` least items to the front. Unlike std::nth_element it partitions without
// branches, which is three times as fast on keys in no order. Items must be distinct.
template <class Item>
void select_least(Item* items, Index count, Index wanted) {
  for (int rounds = 0; count > 8 && rounds < 64; ++rounds) {
    const Item a = items[count / 4], b = items[count / 2], c = items[3 * count / 4];
    const Item pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
    Index below = 0;
    for (Index i = 0; i < count; ++i) {
      const Item item = items[i];
      items[i] = items[below];
      items[below] = item;
      below += item < pivot;
    }
    if (below == wanted) return;
    const Index skipped = below < wanted ? below : 0;
    count = below < wanted ? count - below : below;
    items += skipped;
    wanted -= skipped;
  }
  std::nth_element(items, items + wanted, items + count);
}

// Splits at medians until no run is longer than `leaf` rows, a multiple of the panel.
template <class T>
void kd_order(Dense<const T> points, Index leaf, Span<Code> order) {
  require(order.size == points.rows && points.cols > 0 && leaf > 0,
          "kd_order: shapes do not match");
  struct Keyed {
    T key;
    Code row;
    bool operator<(const Keyed& other) const {
      return (key < other.key) | ((key == other.key) & (row < other.row));
    }
  };
  std::iota(order.begin(), order.end(), 0);
  const auto split = [&](Node node, std::vector<Keyed>& keyed) {
    Code* listed = order.data + node.begin * leaf;
    const Index count = std::min(node.end * leaf, order.size) - node.begin * leaf;
    const Index column = widest_column(points, listed, count);
    if (Index(keyed.size()) < count) keyed.resize(count);
    for (Index i = 0; i < count; ++i) {
      const T key = points(listed[i], column);
      keyed[i] = {key == key ? key : 0,
                  listed[i]};  // an overflow upstream must not break the order
    }
    select_least(keyed.data(), count, node.left().size() * leaf);
    for (Index i = 0; i < count; ++i) listed[i] = keyed[i].row;
  };
  std::vector<Node> level{{0, ceil_div(points.rows, leaf)}}, next;
  for (; !level.empty(); level.swap(next), next.clear()) {
    std::erase_if(level, [](Node node) { return node.size() < 2; });
    const Index nodes = level.size();
    parallel_for_with<std::vector<Keyed>>(nodes, nodes * 4096 / std::max<Index>(points.rows, 1),
                                          [&](Index begin, Index end, std::vector<Keyed>& keyed) {
                                            for (Index i = begin; i < end; ++i)
                                              split(level[i], keyed);
                                          });
    for (const Node node : level) next.insert(next.end(), {node.left(), node.right()});
  }
}

template <class T>
struct KdTree {
  Span<const Code> order;
  Dense<T> panels;    // per panel: column 0 of its rows, column 1, …; absent rows are NaN
  Dense<T> boxes;     // per node: the least of each column, then the greatest
  Span<Code> lowest;  // per node: its lowest row, which settles ties without a visit

  Node root() const { return {0, panels.rows}; }
  Index columns() const { return panels.cols / panel_rows; }

  void check(Index rows, Index cols) const {
    require(order.size == rows && rows > 0 && panels.rows == ceil_div(rows, panel_rows) &&
                panels.cols == cols * panel_rows && boxes.rows == 2 * panels.rows - 1 &&
                boxes.cols == 2 * box_columns && lowest.size == boxes.rows,
            "the tree does not match its rows");
  }

  // The squared distance to a node's box from `point`, which is padded with zeros to `width`.
  T box_distance(const T* point, Node node, Index width) const {
    const T* box = boxes.row(node.id());
    Pack<T> sum{};
    for (Index c = 0; c < width; c += lanes<T>) {
      const Pack<T> at = load(point + c), low = load(box + c), high = load(box + box_columns + c);
      const Pack<T> raised = at > low ? at : low, gap = (raised < high ? raised : high) - at;
      sum += gap * gap;
    }
    return sum_lanes(sum);
  }

  void bound_from_children(Node node) const {
    if (node.size() == 1) return;
    bound_from_children(node.left());
    bound_from_children(node.right());
    const Index id = node.id(), a = node.left().id(), b = node.right().id();
    for (Index c = 0; c < box_columns; ++c) {
      boxes(id, c) = std::min(boxes(a, c), boxes(b, c));
      boxes(id, box_columns + c) = std::max(boxes(a, box_columns + c), boxes(b, box_columns + c));
    }
    lowest[id] = std::min(lowest[a], lowest[b]);
  }
};

// Fills the rest of a tree whose `order` is kd_order(points, panel_rows).
template <class T>
void fill_tree(Dense<const T> points, KdTree<T> tree) {
  tree.check(points.rows, points.cols);
  const Index tile = rows_for_work(tree.panels.cols, 1 << 16);
  parallel_for(tree.panels.rows, tile, [&](Index begin, Index end) {
    for (Index p = begin; p < end; ++p) {
      const Code* listed = tree.order.data + p * panel_rows;
      const Index count = std::min(panel_rows, points.rows - p * panel_rows);
      T *panel = tree.panels.row(p), *box = tree.boxes.row(2 * p);
      std::fill_n(panel, tree.panels.cols, std::numeric_limits<T>::quiet_NaN());
      for (Index i = 0; i < count; ++i)
        for (Index c = 0; c < points.cols; ++c) panel[c * panel_rows + i] = points(listed[i], c);
      std::fill_n(box, 2 * box_columns, 0);
      for (Index c = 0; c < std::min(points.cols, box_columns); ++c) {
        const T* column = panel + c * panel_rows;
        box[c] = box[box_columns + c] = column[0];
        for (Index i = 1; i < count; ++i) {
          box[c] = std::min(box[c], column[i]);
          box[box_columns + c] = std::max(box[box_columns + c], column[i]);
        }
      }
      tree.lowest[2 * p] = *std::min_element(listed, listed + count);
    }
  });
  tree.bound_from_children(tree.root());
}

}  // namespace lrcore
