// Eigen's factorisations in double precision, for matrices that are well conditioned.
#pragma once

#include <functional>

#include "linalg/matrix.hpp"

namespace linfast {

// The Cholesky factor of the leading block of a Gram matrix, scaled to a unit diagonal.
// A column whose diagonal is zero is left out: it solves to zero.
class PlainCholesky {
 public:
  PlainCholesky(const Symmetric& gram, Index size, int threads);

  // An estimate for the scaled matrix, rarely over three times too high. Zero if the factorisation
  // broke down, and then nothing else may be called.
  double smallest_eigenvalue() const { return smallest_eigenvalue_; }

  // Overwrites b with the solution of gram * x = b.
  void solve(double* b) const;

  Symmetric inverse(int threads) const;

 private:
  void solve_scaled(double* b) const;

  Index size_;
  std::vector<double> scale_;  // one over the root of the diagonal
  Buffer<double> factor_;      // lower triangle, by columns
  double smallest_eigenvalue_ = 0;
};

// A function that does what PlainCholesky::solve does, by LU with partial pivoting.
std::function<void(double*)> plain_lu(const Symmetric& gram, Index size);

// bread * meat * bread, in double precision.
Symmetric plain_sandwich(const Symmetric& bread, const Symmetric& meat, int threads);

}  // namespace linfast
