// Exact neighbours of rows with a decaying spectrum, which most real data has.
//
// A tile of similar queries walks a k-d tree of the sketches, and each query drops out of boxes
// beyond its radius. In the leaves, a block of pairs held in registers takes one stage of the
// sketch after another until no pair can be near enough. Only the survivors get an exact distance.
#pragma once

#include <bit>

#include "lrcore/graph/kd_tree.hpp"
#include "lrcore/graph/sketch.hpp"

namespace lrcore {

template <class T>
struct SketchWalk {
  static constexpr int width = lanes<float>, packs = panel_rows / width, group = 12 / packs;
  static constexpr Index bucket_panels = 8;

  struct Query {
    alignas(64) float point[box_columns];
    const float* sketch;
    Index number;
    float floor;  // a row is near enough only if a · b − its half reaches this
    float reach;  // and only if its box is within this squared distance
  };

  Dense<const T> queries, rows;
  const KdTree<float>& tree;
  Span<const Code> depths;
  const NeighborLists<T>& lists;
  double unit;
  float slack = screening_slack(rows.cols);
  std::vector<Query> tile{};
  std::vector<Query*> active{};  // a stack, with one run for each node on the path
  float middle[box_columns] = {};

  void follow_radius(Query& query) const {
    const float half = query.sketch[tree.columns() - 1];
    const float radius = float(lists.radius(query.number) * unit);
    query.floor = (1 - slack) * half - radius / 2;
    query.reach = radius + 16 * slack * (half + radius);
  }

  void decide(Query& query, Index row) const {
    if (!lists.admits(query.number, 0, row)) return;
    const T distance = squared_distance(queries, query.number, rows, row);
    if (lists.offer(query.number, distance, row)) follow_radius(query);
  }

  // False if no pair of these queries and the panel can be near enough; otherwise their bounds.
  [[gnu::always_inline]] bool screen(Query* const* members, const float* const* sketches,
                                     const float* panel, float (*bounds)[panel_rows]) const {
    const auto column = [&](Index c, int p) { return load(panel + c * panel_rows + p * width); };
    Pack<float> sums[group][packs];
    unroll<packs>([&](int p) {
      const Pack<float> start =
          (slack - 1) * load(panel + (tree.columns() - 1) * panel_rows + p * width);
      unroll<group>([&](int g) { sums[g][p] = start; });
    });
    Index c = 0;
    for (Index stage = 0;; ++c) {
      for (const Index end = depths[stage] + stage; c < end; ++c)
        unroll<group>([&](int g) {
          const Pack<float> value = broadcast(sketches[g][c]);
          unroll<packs>([&](int p) { sums[g][p] += value * column(c, p); });
        });
      decltype(Pack<float>{} > 0) alive{};
      unroll<group>([&](int g) {
        unroll<packs>([&](int p) {
          alive |= sums[g][p] + sketches[g][c] * column(c, p) >= members[g]->floor;
        });
      });
      if (!any_lane(alive)) return false;
      if (++stage == depths.size) break;
    }
    unroll<group>(
        [&](int g) { unroll<packs>([&](int p) { store(bounds[g] + p * width, sums[g][p]); }); });
    for (int g = 0; g < group; ++g)
      for (int i = 0; i < panel_rows; ++i)
        bounds[g][i] += sketches[g][c] * panel[c * panel_rows + i];
    return true;
  }

  [[gnu::noinline]] void settle(Query* const* members, Index count, Index panel,
                                float (*bounds)[panel_rows]) const {
    for (Index g = 0; g < count; ++g) {
      unsigned passed = 0;
      unroll<packs>([&](int p) {
        passed |= lane_bits<float>(load(bounds[g] + p * width) >= members[g]->floor) << p * width;
      });
      for (; passed; passed &= passed - 1) {
        const int i = std::countr_zero(passed);
        if (bounds[g][i] >= members[g]->floor)
          decide(*members[g], tree.order[panel * panel_rows + i]);
      }
    }
  }

  [[gnu::noinline]] void scan(Node node, Query* const* listed, Index count) const {
    for (Index first = 0; first < count; first += group) {
      Query* members[group];
      const float* sketches[group];
      for (int g = 0; g < group; ++g) {
        members[g] = listed[std::min(first + g, count - 1)];
        sketches[g] = members[g]->sketch;
      }
      float bounds[group][panel_rows];
      for (Index p = node.begin; p < node.end; ++p)
        if (screen(members, sketches, tree.panels.row(p), bounds))
          settle(members, std::min<Index>(group, count - first), p, bounds);
    }
  }

  // active[begin, end) are the queries that reached the node's parent.
  void visit(Node node, Index begin, Index end) {
    Index top = end;
    for (Index i = begin; i < end; ++i) {
      Query* query = active[top] = active[i];
      const bool tied_out = lists.radius(query->number) == 0 &&
                            !lists.admits(query->number, 0, tree.lowest[node.id()]);
      top += !tied_out && tree.box_distance(query->point, node, box_columns) <= query->reach;
    }
    if (top == end) return;
    if (node.size() <= bucket_panels) return scan(node, &active[end], top - end);
    const bool leftwards = centre_distance(node.left()) <= centre_distance(node.right());
    visit(leftwards ? node.left() : node.right(), end, top);
    visit(leftwards ? node.right() : node.left(), end, top);
  }

  // From the middle of the tile to that of a box. Distances to the boxes themselves often tie at 0.
  float centre_distance(Node node) const {
    const float* box = tree.boxes.row(node.id());
    float centre[box_columns];
    for (Index c = 0; c < box_columns; ++c) centre[c] = (box[c] + box[box_columns + c]) / 2;
    return tree.box_distance(middle, node, box_columns) * 16 +
           squared_distance(middle, centre, box_columns);
  }

  void run(Dense<const float> sketches, const Code* numbers, Index count) {
    tile.resize(count);
    active.resize(count * 34);
    for (Index i = 0; i < count; ++i) {
      Query& query = *(active[i] = &tile[i]);
      query.number = numbers[i];
      query.sketch = sketches.row(query.number);
      std::copy_n(query.sketch, box_columns, query.point);
      add_scaled(middle, 1.0f / float(count), query.point, box_columns);
      follow_radius(query);
    }
    visit(tree.root(), 0, count);
  }
};

// `sketches` are the queries', taken in `sequence`, their kd_order; `tree` holds those of the rows.
template <class T>
void search_sketches(Dense<const T> queries, Dense<const float> sketches, Span<const Code> sequence,
                     Dense<const T> rows, KdTree<float> tree, Span<const Code> depths, T scale,
                     NeighborLists<T> lists) {
  lists.check(queries.rows);
  tree.check(rows.rows, sketch_width(depths));
  require(queries.cols == rows.cols && sketches.rows == queries.rows &&
              sketches.cols == tree.columns() && sequence.size == queries.rows &&
              depths[0] + 1 == box_columns,
          "search_sketches: shapes do not match");
  const Index tile = std::clamp<Index>(std::min(queries.rows / 8, (1 << 27) / rows.rows), 24, 256);
  parallel_for(queries.rows, tile, [&](Index begin, Index end) {
    SketchWalk<T>{queries, rows, tree, depths, lists, double(scale) * scale}.run(
        sketches, sequence.data + begin, end - begin);
  });
}

}  // namespace lrcore
