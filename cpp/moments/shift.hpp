// Chooses what to subtract from each column, so that its squares do not drown its variation.
#pragma once

#include "kernels/tile.hpp"
#include "moments/batch.hpp"

namespace linfast {

// Where a column's values lie, roughly.
struct Location {
  double centre = 0, spread = 0;
};

// From a few rows spread over the batch. Outliers and missing values do not disturb it.
std::vector<Location> sample_locations(const Batch& batch);

std::vector<double> choose_shifts(const std::vector<Location>& locations, Precision precision,
                                  Index rows);

// How many times its centred squares a column's shifted squares may be before digits are at stake.
double tolerated_excess(Precision precision, Index rows);

}  // namespace linfast
