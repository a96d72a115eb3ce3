// All that least squares needs to know of some rows of [X, y].
#pragma once

#include <cstdint>
#include <memory>

#include "linalg/matrix.hpp"
#include "linalg/plain.hpp"
#include "moments/sums.hpp"

namespace linfast {

// A value: copies are cheap and share the matrix, which never changes. Rows are only ever added.
struct Moments {
  Moments(Index predictors, Index targets);

  Index predictors, targets;
  Counts counts;
  Extended weight = 0.0;

  // The means are origin + offset. Their differences keep all their digits, however far from zero
  // the data lie.
  std::vector<double> origin;
  Vector offset;

  std::shared_ptr<const Symmetric>
      centred;                   // weighted cross-products; null while there are no rows
  std::vector<double> roundoff;  // of the coarsest type that each column has come in

  // The sums that involve categories, about the origin. Null if there are no terms.
  std::shared_ptr<const TermSums> terms;

  // The factor of the predictors' part of `centred`, if it has been needed already.
  std::shared_ptr<const PlainCholesky> cholesky;

  Index columns() const { return predictors + targets; }
  Extended mean(Index j) const { return offset[j] + origin[j]; }
  Extended mean_less(Index j, double value) const {
    return Extended::sum(origin[j], -value) + offset[j];
  }
  double uncentred_squares(Index j) const;

  // The sum of squares that rounding the stored values may have put into column j.
  double noise(Index j) const;

  // The cross-products about zero.
  Symmetric uncentred() const;

  // Throws DataError if a column's squares are too large, or too small, to be summed safely.
  void require_no_overflow() const;
  void require_no_underflow() const;
};

// The moments of the rows of both. They must have the same columns, and number their levels alike.
Moments merge(const Moments& a, const Moments& b);

// Moments without terms that have `predictors` predictors and the same targets. `layout` has the
// new column, or -1, of each predictor and then of each level of each term. A new column that it
// does not name is zero.
Moments arrange(const Moments& moments, const std::vector<Index>& layout, Index predictors);

// The moments that raw sums about `origin` amount to.
Moments centre(Sums sums, std::vector<double> origin, const Batch& batch);

// Refuses a number of columns whose matrices would not fit in memory.
void require_memory_for(Index columns);

}  // namespace linfast
