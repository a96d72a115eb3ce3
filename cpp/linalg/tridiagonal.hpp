// A = Q T Q' with T tridiagonal, after which (A + shift I) x = b is cheap for any shift.
#pragma once

#include "linalg/dense.hpp"

namespace linfast {

class Tridiagonal {
 public:
  // Reduces the leading block of a symmetric matrix.
  Tridiagonal(Square matrix, Index size);

  // Whether A + shift I is so well conditioned that `solve` keeps about eight digits.
  bool resolves(double shift) const;

  // x = Q'x
  void rotate(double* x) const;

  // Overwrites Q'b with the solution of (A + shift I) x = b.
  void solve(double shift, double* x) const;

 private:
  void reflect(Index k, double* x) const;
  std::vector<double> pivots(double shift) const;

  Square reflectors_;  // row k, right of the diagonal, is v in I - v v'
  Index size_;
  std::vector<double> diagonal_, beside_;
  double norm_ = 0;
};

}  // namespace linfast
