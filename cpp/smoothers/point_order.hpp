// Puts rows in the order of a search tree. The order does not depend on the number of threads.
#pragma once

#include "smoothers/smoother_rows.hpp"

namespace linfast {

// A balanced binary tree over rows. The root is node 1, and node i has children 2i and 2i + 1.
struct TreeShape {
  explicit TreeShape(const Points& points);

  Index nodes() const { return Index{2} << depth; }
  bool is_leaf(Index node) const { return node >> depth; }
  Index first(Index node) const { return starts_[2 * node]; }
  Index end(Index node) const { return starts_[2 * node + 1]; }
  Index size(Index node) const { return end(node) - first(node); }

  int depth = 0;

 private:
  std::vector<Index> starts_;
};

// One column is sorted. Several are split at medians, each node across its widest side in `units`.
Points in_tree_order(Points points, const std::vector<double>& units, int threads);

}  // namespace linfast
