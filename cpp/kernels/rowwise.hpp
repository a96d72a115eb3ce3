// Kernels that give one number for each row of a tile. `out` has room for the padded rows.
#pragma once

#include "base/triangle.hpp"
#include "kernels/tile.hpp"

namespace linfast {

// constant + the sum of coefficients[j] * column j + each term's value times the coefficient of its
// level. `levels` has those of one term after another. In extended precision the parts may cancel.
void linear_form(const Tile& tile, std::span<const Term> terms,
                 std::span<const Extended> coefficients, const Extended* levels, Extended constant,
                 Precision precision, double* out);

// z' a z, where z holds a row's predictors, its terms' values, and a one in the last place.
// `layout` has the place in z, or -1, of each predictor and then of each level of each term.
class QuadraticForm {
 public:
  // `a` and `terms` must outlive the form.
  QuadraticForm(const Triangle<Extended>& a, std::vector<Index> layout, Index predictors,
                std::span<const Term> terms, Precision precision);

  // Absent rows get any finite value.
  void apply(const Tile& tile, double* out) const;

 private:
  Extended terms_part(const Tile& tile, Index row) const;

  const Triangle<Extended>& a_;
  std::vector<Index> layout_;
  std::span<const Term> terms_;
  Precision precision_;
  Triangle<Extended> dense_;  // for the predictors and the one, doubled off the diagonal
};

}  // namespace linfast
