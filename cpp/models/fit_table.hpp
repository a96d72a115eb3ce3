// Where the results of many small fits go.
#pragma once

#include <cstdint>

#include "base/buffer.hpp"

namespace linfast {

// python/linfast/_results/many.py names these, in this order.
enum class Status : std::uint8_t { ok, no_rows, too_short, collinear, out_of_range, no_key };

// Borrowed arrays with a row for each fit. Targets vary fastest.
struct FitTable {
  bool intercept;
  double *coef, *stderrs;  // the intercept, if there is one, and then the slopes
  double* r2;
  std::int64_t* rows;
  Status* status;

  // Null, or a point amid each fit's rows and then the fitted values there. Predictions made from
  // it keep their digits when the predictors lie far from zero.
  double* anchors;
};

}  // namespace linfast
