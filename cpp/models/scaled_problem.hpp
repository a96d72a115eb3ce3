// The cross-products that a penalised fit works on, rounded to double.
#pragma once

#include "linalg/dense.hpp"
#include "models/penalised.hpp"

namespace linfast {

// What the penalty multiplies each slope by. Zero for a column that is constant to within rounding.
std::vector<double> penalty_scales(const Moments& moments, const Penalty& penalty);

// Of [X, y], with each predictor divided by its scale, or zeroed if it has none.
Square scaled_products(const Moments& moments, bool centred, const std::vector<double>& scales);

}  // namespace linfast
