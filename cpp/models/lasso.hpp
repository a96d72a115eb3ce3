// Minimises |y - Xb|^2 / 2 + l1 |b|_1 + l2 |b|^2 / 2, given the cross-products of [X, y].
#pragma once

#include "linalg/dense.hpp"

namespace linfast {

// Coordinate descent finds the non-zero slopes and their signs. A Newton step then solves for them
// at once, so correlated columns cost no more sweeps than others. Each solve starts from the last.
class Lasso {
 public:
  // `products` must outlive the solver. `target` is the column of y.
  Lasso(const Square& products, Index predictors, Index target);

  struct Outcome {
    Index sweeps;
    double gap;  // the duality gap, as a share of the target's sum of squares
  };
  Outcome solve(double l1, double l2, double tolerance, Index max_sweeps);

  const std::vector<double>& slopes() const { return slopes_; }

 private:
  void sweep();
  void newton_step();
  double duality_gap();
  void append(Index column);
  void remove(Index place);
  void substitute_forward(double* x) const;

  const Square& products_;
  const Index size_, target_;
  double l1_ = 0, l2_ = 0;
  std::vector<double> norms_, slopes_;
  std::vector<double> correlations_;  // X'(y - Xb)

  // The rows of the Cholesky factor of X'X + l2 I, for the columns in `active_`.
  std::vector<std::vector<double>> factor_;
  std::vector<Index> active_;
};

}  // namespace linfast
