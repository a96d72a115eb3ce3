#pragma once

#include <vector>

namespace linfast {

struct Eigenpair {
  double value;
  std::vector<double> vector;  // of length one
};

// Of a small symmetric matrix, the least first, by Jacobi's rotations.
std::vector<Eigenpair> eigenpairs(std::vector<std::vector<double>> matrix);

}  // namespace linfast
