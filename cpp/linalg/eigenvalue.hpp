#pragma once

#include <functional>

#include "base/buffer.hpp"

namespace linfast {

// The largest eigenvalue of a positive semidefinite matrix, from below, by at most `steps` Lanczos
// steps. apply(x) overwrites x with the matrix times x.
double largest_eigenvalue(Index size, int steps, const std::function<void(double*)>& apply);

}  // namespace linfast
