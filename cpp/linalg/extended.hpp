// Factorisations in double-double precision. The Cholesky factorisation decides the rank.
#pragma once

#include <functional>

#include "linalg/matrix.hpp"

namespace linfast {

// gram = U'U on the leading block, taking the columns in order and passing over dependent ones.
//
// noise[j] is the sum of squares that rounding alone may have put into column j. A column is
// dependent when the earlier ones, with coefficients c, leave no more of it than the noise that
// they bring: noise[j] + sum of c[k]^2 noise[k]. Both sides scale alike, so units play no part.
class ExtendedCholesky {
 public:
  ExtendedCholesky(const Symmetric& gram, const std::vector<double>& noise, Index max_rank,
                   int threads);

  bool is_kept(Index j) const { return factor_.at(j, j).hi > 0; }

  // Overwrites b with the solution of gram * x = b in which dependent columns are zero.
  void solve(Vector& b) const;

  // The coefficients with which the kept columns before j best explain it. Has j entries.
  Vector explain(Index j) const;

  // Of the kept columns, with zeros for the others.
  Symmetric inverse(int threads) const;

  // gram * meat * gram. Going through the factor squares the condition number, where the plain
  // product would raise it to the fourth power.
  Symmetric sandwich(const Symmetric& meat, int threads) const;

 private:
  void back_substitute(Vector& x) const;

  Symmetric factor_;   // U, with a zero row for each dependent column
  Vector reciprocal_;  // of its diagonal, or zero
};

// A function that does what ExtendedCholesky::solve does, by Eigen's LU with partial pivoting.
std::function<void(Vector&)> extended_lu(const Symmetric& gram, const std::vector<Index>& kept);

}  // namespace linfast
