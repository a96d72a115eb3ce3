#include "models/selection.hpp"

#include <limits>
#include <numeric>
#include <stdexcept>

#include "linalg/extended.hpp"
#include "runtime/parallel.hpp"

namespace linfast {
namespace {

constexpr Index kPatience = 25;

// The share of a sum of squares below which elimination sees only its own rounding.
constexpr double kResolution = 0x1p-76;

// The ridge that lets dependent columns be inverted. It costs half of the digits.
constexpr double kRidge = 0x1p-52;

struct Group {
  Index id, first, size;  // `first` is its place in the tableau
};

// A symmetric matrix over the undecided columns and the target, whose last entry is the RSS.
// Going forward it holds what the chosen columns leave of the cross-products. Going backward it
// holds minus their inverse, and the slopes. Either way, eliminating a group's columns decides it.
struct Tableau {
  Symmetric matrix;
  std::vector<Group> groups;
  std::vector<double> floors;  // a column whose pivot is no larger in size adds nothing

  Index target() const { return matrix.size() - 1; }
  double rss() const { return matrix.at(target(), target()).hi; }

  // A tableau of just these groups, in this order.
  Tableau part(std::span<const Group> kept) const {
    Tableau result;
    std::vector<Index> from;
    from.reserve(matrix.size());
    result.groups.reserve(kept.size());
    for (const Group& group : kept) {
      result.groups.push_back({group.id, std::ssize(from), group.size});
      for (Index j = 0; j < group.size; ++j) from.push_back(group.first + j);
    }
    result.floors.resize(from.size());
    std::ranges::transform(from, result.floors.begin(), [&](Index j) { return floors[j]; });
    from.push_back(target());
    result.matrix = Symmetric(std::ssize(from));
    for (Index i = 0; i < std::ssize(from); ++i)
      for (Index j = i; j < std::ssize(from); ++j)
        result.matrix.row(i)[j] = matrix.at(from[i], from[j]);
    return result;
  }

  void eliminate_first() {
    const Group group = groups.front();
    groups.erase(groups.begin());
    for (Index k = group.first; k < group.first + group.size; ++k) {
      const Extended* row = matrix.row(k);
      if (!(std::abs(row[k].hi) > floors[k])) continue;
      const Extended factor = Extended(-1.0) / row[k];
      for (Index i = k + 1; i <= target(); ++i)
        add_scaled(factor * row[i], row + i, matrix.row(i) + i, matrix.size() - i);
      if (group.size > 1) check_interrupt();
    }
  }

  // The tableau of the groups after the first, once that is decided.
  Tableau after(std::span<const Group> order) const {
    Tableau result = part(order);
    result.eliminate_first();
    return result;
  }

  double rss_after(const Group& group) const {
    if (group.size > 1) return after({&group, 1}).rss();
    const Extended pivot = matrix.row(group.first)[group.first];
    const Extended product = matrix.row(group.first)[target()];
    if (!(std::abs(pivot.hi) > floors[group.first])) return rss();
    return (matrix.at(target(), target()) - product * (product / pivot)).hi;
  }

  void decide(Index place) {
    std::rotate(groups.begin(), groups.begin() + place, groups.begin() + place + 1);
    *this = after(groups);
  }
};

class Searcher {
 public:
  Searcher(const Moments& moments, const std::vector<Index>& sizes, const SearchOptions& options)
      : moments_(moments), options_(options), rows_(static_cast<double>(moments.counts.rows)) {
    tableau_.matrix = options.intercept ? *moments.centred : moments.uncentred();
    const Index p = moments.predictors;
    for (Index g = 0, first = 0; g < std::ssize(sizes); first += sizes[g++])
      tableau_.groups.push_back({g, first, sizes[g]});
    for (Index j = 0; j < p; ++j)
      tableau_.floors.push_back(moments.noise(j) + kResolution * tableau_.matrix.at(j, j).hi);
    least_rss_ = std::max(moments.noise(p) + kResolution * tableau_.rss(),
                          std::numeric_limits<double>::min());
    total_ = resolved(tableau_.rss());
  }

  std::vector<Subset> forward() {
    std::vector<Subset> path{{{}, 0, total_}};
    for (Index best = 0; std::ssize(path) <= std::min(best + kPatience, options_.max_groups);) {
      Subset next = path.back();
      const Index place = cheapest(1, options_.max_columns - next.columns);
      if (place < 0 || next.rss <= least_rss_) break;
      next.groups.push_back(tableau_.groups[place].id);
      next.columns += tableau_.groups[place].size;
      tableau_.decide(place);
      next.rss = resolved(tableau_.rss());
      if (score(next.rss, next.columns) < score(path[best].rss, path[best].columns))
        best = std::ssize(path);
      path.push_back(std::move(next));
    }
    return path;
  }

  std::vector<Subset> backward(int threads) {
    invert(threads);
    std::vector<Subset> path;
    for (Subset now = everything(); !now.groups.empty();) {
      if (allowed(std::ssize(now.groups), now.columns)) path.push_back(now);
      const Index place = cheapest(-1, now.columns);
      std::erase(now.groups, tableau_.groups[place].id);
      now.columns -= tableau_.groups[place].size;
      tableau_.decide(place);
      now.rss = resolved(tableau_.rss());
    }
    path.push_back({{}, 0, total_});
    std::ranges::reverse(path);
    return path;
  }

  std::vector<Subset> best(int threads) {
    invert(threads);
    frontier_.assign(moments_.predictors + 1, {{}, 0, total_});
    Subset all = everything();
    record(all);
    branch(tableau_, all, 0, 0);
    std::vector<Subset> path;
    for (Index columns = 0; columns < std::ssize(frontier_); ++columns)
      if (frontier_[columns].columns == columns) path.push_back(frontier_[columns]);
    return path;
  }

 private:
  double resolved(double rss) const { return std::max(rss, least_rss_); }

  double score(double rss, Index columns) const {
    return rows_ * std::log(rss) + options_.charge * static_cast<double>(columns);
  }

  bool allowed(Index groups, Index columns) const {
    return groups <= options_.max_groups && columns <= options_.max_columns;
  }

  Subset everything() const {
    Subset all{std::vector<Index>(tableau_.groups.size()), moments_.predictors,
               resolved(tableau_.rss())};
    std::iota(all.groups.begin(), all.groups.end(), 0);
    return all;
  }

  // The place of the group, of at most `room` columns, that is best to add (sign 1) or to drop
  // (sign -1). Of equals, an earlier group is the one to have. -1 if there is none.
  Index cheapest(Index sign, Index room) const {
    check_interrupt();
    Index found = -1;
    double least = std::numeric_limits<double>::infinity();
    for (Index place = 0; place < std::ssize(tableau_.groups); ++place) {
      const Group& group = tableau_.groups[place];
      if (group.size > room) continue;
      const double value = score(resolved(tableau_.rss_after(group)), sign * group.size);
      if (sign > 0 ? value < least : value <= least)
        std::tie(least, found) = std::pair(value, place);
    }
    if (found < 0 && sign < 0) throw std::runtime_error("the search lost its precision");
    return found;
  }

  // Turns the cross-products into the tableau of the model with every column.
  void invert(int threads) {
    const Index p = moments_.predictors;
    auto gram = std::make_shared<Symmetric>(std::move(tableau_.matrix));
    const Extended total = gram->at(p, p);
    std::optional<ExtendedCholesky> factor;
    factor.emplace(*gram, tableau_.floors, moments_.counts.rows - options_.intercept, threads);
    bool independent = true;
    for (Index j = 0; j < p; ++j) independent &= factor->is_kept(j);
    if (!independent) {
      for (Index j = 0; j < p; ++j) {
        Extended& diagonal = gram->at(j, j);
        if (diagonal.hi > tableau_.floors[j]) {
          diagonal += kRidge * diagonal.hi + tableau_.floors[j];
          continue;
        }
        for (Index i = 0; i <= p; ++i) gram->at(i, j) = i == j ? 1.0 : 0.0;
      }
      factor.emplace(*gram, std::vector<double>(p), p, threads);
      least_rss_ = std::min(total_, std::max(least_rss_, 64 * kRidge * total.hi));
    }
    Vector products(p);
    for (Index j = 0; j < p; ++j) products[j] = gram->row(j)[p];
    Vector slopes = products;
    factor->solve(slopes);
    const Symmetric inverse = factor->inverse(threads);
    tableau_.matrix = std::move(*gram);
    for (Index i = 0; i < p; ++i) {
      for (Index j = i; j < p; ++j) tableau_.matrix.row(i)[j] = -inverse.row(i)[j];
      tableau_.matrix.row(i)[p] = slopes[i];
    }
    tableau_.matrix.at(p, p) = total - dot(products, slopes);
    tableau_.floors.assign(p, 0.0);
  }

  void record(const Subset& subset) {
    if (!allowed(std::ssize(subset.groups), subset.columns)) return;
    for (Index k = subset.columns; k < std::ssize(frontier_) && subset.rss < frontier_[k].rss; ++k)
      frontier_[k] = subset;
  }

  // Visits the subsets of `now` that keep the groups which are no longer in the tableau. Branch i
  // drops the i-th most useful group and keeps those before it. Dropping never lowers the RSS, so a
  // branch is cut if a subset as small as what it keeps is known to fit as well.
  void branch(const Tableau& tableau, Subset& now, Index kept_groups, Index kept_columns) {
    if (++branches_ % 256 == 0) check_interrupt();
    double rss[kMaxBestGroups];
    std::vector<Group> order = tableau.groups;
    for (const Group& group : order) {
      rss[group.id] = resolved(tableau.rss_after(group));
      kept_columns += group.size;
    }
    std::ranges::sort(order, [&](const Group& a, const Group& b) {
      return std::pair(-rss[a.id], a.id) < std::pair(-rss[b.id], b.id);
    });
    for (Index i = std::ssize(order); i-- > 0;) {
      const Group& group = order[i];
      kept_columns -= group.size;
      if (!allowed(kept_groups + i, kept_columns) || rss[group.id] >= frontier_[kept_columns].rss)
        continue;
      std::erase(now.groups, group.id);
      now.columns -= group.size;
      now.rss = rss[group.id];
      record(now);
      if (i + 1 < std::ssize(order))
        branch(tableau.after(std::span(order).subspan(i)), now, kept_groups + i, kept_columns);
      now.groups.push_back(group.id);
      now.columns += group.size;
    }
  }

  const Moments& moments_;
  const SearchOptions options_;
  const double rows_;
  Tableau tableau_;
  double least_rss_, total_;
  std::vector<Subset> frontier_;  // the best subset so far with at most so many columns
  Index branches_ = 0;
};

}  // namespace

std::vector<Subset> search_subsets(const Moments& moments, const std::vector<Index>& sizes,
                                   const SearchOptions& options, int threads) {
  if (!moments.centred || moments.targets != 1 ||
      std::reduce(sizes.begin(), sizes.end()) != moments.predictors ||
      (options.search == Search::best && std::ssize(sizes) > kMaxBestGroups))
    throw std::invalid_argument("the groups do not suit the moments or the search");
  moments.require_no_underflow();
  Searcher searcher(moments, sizes, options);
  if (options.search == Search::forward || sizes.empty()) return searcher.forward();
  return options.search == Search::backward ? searcher.backward(threads) : searcher.best(threads);
}

}  // namespace linfast
