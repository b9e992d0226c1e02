// Top-n lists by (inputs · weights)[row, item] + queries[row] · vector(item) + priors[item].
//
// The sparse term names a row's likely items, which set a high bar at once. The dense term is at
// most the product of two lengths, so it is computed only for items that could still clear the bar.
// The lists are those that scoring every item would give.
#pragma once

#include "lrcore/linalg/product_row.hpp"
#include "lrcore/ratings/top_products.hpp"

namespace lrcore {

// Item j has the vector scales[j] · basis[j]. Items are visited in `order`, a run at a time.
struct Catalogue {
  static constexpr Index run = 256;

  Dense<const float> basis;
  Span<const float> scales, priors, lengths;
  Span<const Code> order, places;  // inverse permutations
  Dense<const float> run_bounds;   // each run's greatest length and greatest prior

  Index size() const { return basis.rows; }

  void check() const {
    require(scales.size == size() && priors.size == size() && lengths.size == size() &&
                order.size == size() && places.size == size() &&
                run_bounds.rows == ceil_div(size(), run) && run_bounds.cols == 2,
            "catalogue: shapes do not match");
  }
};

// The lists of one tile of rows.
class BlendedTile {
 public:
  void fill(const Csr<float>& inputs, const Csr<float>& weights, Dense<const float> queries,
            const Catalogue& catalogue, const TopLists& lists, Index begin, Index end) {
    queries_ = queries.row_range(begin, end), catalogue_ = &catalogue, lists_ = &lists;
    best_.resize(end - begin);
    reach_.resize(end - begin);
    terms_.clear();
    // A thread keeps its row: clearing a new one would take longer than one user's list.
    thread_local ProductRow kept;
    ProductRow& product = kept;
    for (Code row = 0; row < end - begin; ++row) {
      lists.start(best_[row]);
      reach_[row] = length_bound(queries_.row(row), queries_.cols);
      float* sums = product.compute(inputs, begin + row, weights);
      if (lists.allowed) {
        score_allowed(row, begin + row, sums);
      } else {
        gather_terms(row, begin + row, sums, product);
      }
      poll_interrupt();
    }
    if (!lists.allowed) {
      group_terms_by_run();
      for (Index run = 0; run < catalogue.run_bounds.rows; ++run) score_run(run);
    }
    for (Index i = begin; i < end; ++i) lists.write(i, best_[i - begin]);
  }

 private:
  using List = TopK<float>;
  // A sparse term. −∞ keeps an item out: it is blocked, or has been offered already.
  struct Term {
    Code row, item;
    float value;
  };
  static constexpr float never = -std::numeric_limits<float>::infinity();
  static constexpr Index least_rows_for_blas = 6;

  bool is_available(Code item) const { return !lists_->available || (*lists_->available)[item]; }

  bool could_enter(Code row, Code item, float sparse) const {
    return sparse + catalogue_->priors[item] + reach_[row] * catalogue_->lengths[item] >=
           best_[row].threshold();
  }

  void offer(Code row, Code item, float sparse) {
    if (!could_enter(row, item, sparse)) return;
    const float dense = dot(queries_.row(row), catalogue_->basis.row(item), queries_.cols);
    best_[row].offer(sparse + catalogue_->priors[item] + catalogue_->scales[item] * dense, item);
  }

  static Span<const Code> items_of(const std::optional<Pattern>& pairs, Index list) {
    if (!pairs) return {};
    return {pairs->indices + pairs->begin(list), pairs->count(list)};
  }

  void score_allowed(Code row, Index list, const float* sums) {
    const auto blocked = items_of(lists_->blocked, list);
    for (const Code item : items_of(lists_->allowed, list))
      if (is_available(item) && !std::binary_search(blocked.begin(), blocked.end(), item))
        offer(row, item, sums[item]);
  }

  // Offers the row's largest sparse terms, and keeps those of the others that still matter.
  void gather_terms(Code row, Index list, float* sums, ProductRow& product) {
    for (const Code item : items_of(lists_->blocked, list)) {
      sums[item] = 0;
      if (is_available(item)) terms_.push_back({row, item, never});
    }
    const ProductRow::Entries entries = product.drain();
    largest_.reset(lists_->items.cols);
    largest_.scan(entries.values, entries.size, 0,
                  [&](Index at) { return is_available(entries.columns[at]); });
    picked_.clear();
    for (const auto [value, at] : largest_.sorted()) {
      picked_.push_back({row, entries.columns[at], value});
      entries.values[at] = never;
    }
    offer_picked();
    // Without its term an item is scored as if that were 0, which must not get it listed either.
    const float bar = best_[row].threshold(), reach = reach_[row];
    const float *priors = catalogue_->priors.data, *lengths = catalogue_->lengths.data;
    Index kept = 0;
    for (Index at = 0; at < entries.size; ++at) {
      const Code item = entries.columns[at];
      const float value = entries.values[at];
      entries.columns[kept] = item, entries.values[kept] = value;
      kept += (std::max(value, 0.0f) + priors[item] + reach * lengths[item] >= bar) &
              is_available(item);
    }
    for (Index at = 0; at < kept; ++at)
      terms_.push_back({row, entries.columns[at], entries.values[at]});
  }

  // The vectors lie far apart, so each is fetched while the one before it is multiplied.
  void offer_picked() {
    constexpr Index ahead = 2, line = 64 / sizeof(float);
    for (Index at = -ahead, size = picked_.size(); at < size; ++at) {
      for (Index j = 0; at + ahead < size && j < queries_.cols; j += line)
        __builtin_prefetch(catalogue_->basis.row(picked_[at + ahead].item) + j);
      if (at >= 0) offer(picked_[at].row, picked_[at].item, picked_[at].value);
    }
  }

  void group_terms_by_run() {
    const auto run_of = [&](Term term) { return catalogue_->places[term.item] / Catalogue::run; };
    starts_.assign(catalogue_->run_bounds.rows + 2, 0);
    for (const Term term : terms_) ++starts_[run_of(term) + 2];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    grouped_.resize(terms_.size());
    for (const Term term : terms_) grouped_[starts_[run_of(term) + 1]++] = term;
  }

  // A row is open if an item of the run could enter its list without a sparse term.
  void score_run(Index run) {
    const Catalogue& catalogue = *catalogue_;
    const float longest = catalogue.run_bounds(run, 0), highest = catalogue.run_bounds(run, 1);
    open_.clear();
    slots_.assign(best_.size(), -1);
    for (Code row = 0; row < Code(best_.size()); ++row)
      if (highest + reach_[row] * longest >= best_[row].threshold()) {
        slots_[row] = Code(open_.size());
        open_.push_back(row);
      }
    const Span<const Term> terms{grouped_.data() + starts_[run], starts_[run + 1] - starts_[run]};
    picked_.clear();
    for (const Term term : terms)
      if (slots_[term.row] < 0 && could_enter(term.row, term.item, term.value))
        picked_.push_back(term);
    offer_picked();
    if (open_.empty()) return;

    const Index first = run * Catalogue::run;
    Code columns[Catalogue::run];
    items_.clear();
    for (Index place = first; place < std::min(first + Catalogue::run, catalogue.size()); ++place) {
      columns[place - first] = Code(items_.size());
      if (is_available(catalogue.order[place])) items_.push_back(catalogue.order[place]);
    }
    const Dense<float> tile = scratch(tile_, open_.size(), items_.size());
    lrcore::fill(tile, 0);
    for (const Term term : terms)
      if (slots_[term.row] >= 0)
        tile(slots_[term.row], columns[catalogue.places[term.item] - first]) = term.value;
    if (tile.rows >= least_rows_for_blas && tile.cols && queries_.cols) return offer_tile(tile);
    for (Index k = 0; k < tile.rows; ++k)
      for (Index j = 0; j < tile.cols; ++j) offer(open_[k], items_[j], tile(k, j));
  }

  // Adds the other two terms to a tile of sparse ones, and offers it.
  void offer_tile(Dense<float> tile) {
    const Dense<float> left = scratch(left_, tile.rows, queries_.cols);
    const Dense<float> right = scratch(right_, tile.cols, queries_.cols);
    values_.resize(tile.cols);
    for (Index k = 0; k < tile.rows; ++k)
      std::copy_n(queries_.row(open_[k]), left.cols, left.row(k));
    for (Index j = 0; j < tile.cols; ++j) {
      const float* source = catalogue_->basis.row(items_[j]);
      const float scale = catalogue_->scales[items_[j]];
      std::transform(source, source + right.cols, right.row(j), [=](float x) { return scale * x; });
      values_[j] = catalogue_->priors[items_[j]];
    }
    blas::gemm(left, blas::plain, right, blas::transposed, tile, 1, 1);
    for (Index k = 0; k < tile.rows; ++k) {
      add_scaled(tile.row(k), 1.0f, values_.data(), tile.cols);
      List& best = best_[open_[k]];
      best.scan(tile.row(k), tile.cols, 0, [&](Index j) {
        best.offer(tile(k, j), items_[j]);
        return false;  // it has entered under its own number
      });
    }
    poll_interrupt();
  }

  Dense<const float> queries_;
  const Catalogue* catalogue_ = nullptr;
  const TopLists* lists_ = nullptr;
  std::vector<List> best_;
  TopK<float> largest_;
  std::vector<Term> terms_, grouped_, picked_;
  std::vector<Index> starts_;
  std::vector<Code> items_, open_, slots_;
  Buffer<float> reach_, values_, tile_, left_, right_;
};

inline void top_blended(Csr<float> inputs, Csr<float> weights, Dense<const float> queries,
                        Catalogue catalogue, TopLists lists) {
  catalogue.check();
  lists.check(inputs.rows, catalogue.size());
  require(inputs.cols == weights.rows && weights.cols == catalogue.size() &&
              queries.rows == inputs.rows && queries.cols == catalogue.basis.cols,
          "top_blended: shapes do not match");
  const Index tile_rows = std::clamp<Index>(ceil_div(inputs.rows, 8), 32, 512);
  parallel_for_with<BlendedTile>(inputs.rows, tile_rows, [&](Index begin, Index end, auto& tile) {
    tile.fill(inputs, weights, queries, catalogue, lists, begin, end);
  });
}

}  // namespace lrcore
