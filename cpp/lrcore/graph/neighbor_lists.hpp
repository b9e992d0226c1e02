// Each query's nearest rows so far. Every search improves the lists that it is given, so blocks of
// rows can be searched in turn, and each starts from the radius that the last one left.
#pragma once

#include <limits>

#include "lrcore/core/arrays.hpp"

namespace lrcore {

// Without an early exit, so that it vectorises.
inline bool contains(const Code* values, Index count, Code value) {
  int found = 0;
  for (Index i = 0; i < count; ++i) found |= values[i] == value;
  return found;
}

// Lists are sorted by squared distance, then by index, so the order of arrival does not matter.
// An empty place holds an infinite distance.
template <class T>
struct NeighborLists {
  Dense<Code> indices;
  Dense<T> squared;
  Index first_row;    // the number under which the block's row 0 is listed
  Index first_query;  // the number of query 0 among all rows, or −1 if the queries are new

  Index length() const { return indices.cols; }
  T radius(Index query) const { return squared(query, length() - 1); }

  bool holds(Index query, Code index) const {
    return contains(indices.row(query), length(), index);
  }

  void prefetch(Index query) const {
    __builtin_prefetch(&indices(query, length() - 1));
    __builtin_prefetch(&squared(query, length() - 1));
  }

  void check(Index n_queries) const {
    require(indices.rows == n_queries && squared.rows == n_queries && length() > 0 &&
                squared.cols == length(),
            "the neighbour lists do not match the queries");
  }

  // Whether a row at this distance or more, with this number or a higher one, could enter.
  bool admits(Index query, T distance, Index row) const {
    return before(distance, row + first_row, query, length() - 1);
  }

  // Lists the row if it is near enough and is not the query itself. Returns whether it did.
  bool offer(Index query, T distance, Index row) const {
    const Index index = row + first_row;
    if (!admits(query, distance, row) || (first_query >= 0 && index == first_query + query))
      return false;
    Code* listed = indices.row(query);
    T* distances = squared.row(query);
    constexpr Index leap = 32;
    Index place = length() - 1;
    for (; place > leap && before(distance, index, query, place - leap); place -= leap) {
      std::copy_backward(listed + place - leap, listed + place, listed + place + 1);
      std::copy_backward(distances + place - leap, distances + place, distances + place + 1);
    }
    for (; place > 0 && before(distance, index, query, place - 1); --place) {
      listed[place] = listed[place - 1];
      distances[place] = distances[place - 1];
    }
    listed[place] = Code(index);
    distances[place] = distance;
    return true;
  }

 private:
  bool before(T distance, Index index, Index query, Index place) const {
    const T other = squared(query, place);
    return distance < other || (distance == other && index < indices(query, place));
  }
};

}  // namespace lrcore
