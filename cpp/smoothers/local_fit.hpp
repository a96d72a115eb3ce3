// A kernel-weighted mean or plane at one place, straight from the tree.
#pragma once

#include "smoothers/local_sums.hpp"

namespace linfast {

struct LocalRule {
  Kernel kernel = Kernel::gaussian;
  bool linear = false;
  Index neighbors = 0;        // if not zero, the radius reaches to this nearest row; else it is one
  std::vector<double> units;  // of distance along each column: the bandwidths, if they are fixed
  bool exact = false;         // no interpolation, and no proxies in several dimensions
};

class LocalFitter {
 public:
  // The tree must outlive this.
  LocalFitter(const PointTree& tree, LocalRule rule);

  const LocalRule& rule() const { return rule_; }

  // The nearest row to a place, and the squared radius of its window.
  using Reach = PointTree::Neighbours;
  Reach reach_at(const double* place, SearchScratch& scratch) const;

  // NaN where it is not defined.
  Estimate at(const double* place, Reach reach, SearchScratch& scratch) const;
  Estimate at(const double* place, SearchScratch& scratch) const {
    return at(place, reach_at(place, scratch), scratch);
  }

  // Whether the fit can be expected to be close to a polynomial across a node's box.
  bool is_gentle_across(Index node, SearchScratch& scratch) const;

 private:
  struct Selection;

  const PointTree& tree_;
  LocalRule rule_;
  Place stretch_{};
};

}  // namespace linfast
