// One pass that multiplies by X and then by X', without any matrix of cross-products.
#pragma once

#include "moments/sums.hpp"

namespace linfast {

// The sums that a matrix-free solver needs, for r = constant + the sum over the columns z of [X, y]
// and the levels of the terms of coefficient * (z - shift).
struct Projection {
  Counts counts;
  double total = 0, squares = 0;       // of w r and w r^2
  std::vector<double> products;        // of w r (z - shift)
  std::vector<double> column_squares;  // of w (z - shift)^2, if asked for

  void operator+=(const Projection& other);
};

struct Direction {
  std::vector<double> shift, coefficients;  // levels are not shifted
  double constant;
  bool with_column_squares;
};

Projection project_rows(const Batch& batch, const Direction& direction, int threads);

}  // namespace linfast
