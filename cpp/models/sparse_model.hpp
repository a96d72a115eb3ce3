#pragma once

#include "models/linear_model.hpp"
#include "moments/sparse.hpp"

namespace linfast {

// As `evaluate` for dense rows, but from the stored entries alone.
void evaluate(const LinearModel& model, const SparseBatch& batch, int threads, double* out);

}  // namespace linfast
