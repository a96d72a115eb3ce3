// Searches for the groups of predictors that explain one target best, from moments.
#pragma once

#include "moments/moments.hpp"

namespace linfast {

enum class Search { forward, backward, best };

inline constexpr Index kMaxBestGroups = 40;

struct SearchOptions {
  Search search;
  bool intercept;
  Index max_groups, max_columns;
  // A forward search ends once rows * log(rss) + charge * columns has not fallen for some steps.
  double charge;
};

struct Subset {
  std::vector<Index> groups;
  Index columns;
  double rss;  // never less than the search can resolve
};

// Group g is the next sizes[g] predictors. Returns the subsets that the search passed through
// within the limits, from the empty one up. For Search::best, these are all the subsets that fit
// better than any other with as many columns or fewer.
std::vector<Subset> search_subsets(const Moments& moments, const std::vector<Index>& sizes,
                                   const SearchOptions& options, int threads);

}  // namespace linfast
