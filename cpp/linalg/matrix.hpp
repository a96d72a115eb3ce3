// Small containers that the solvers share.
#pragma once

#include <vector>

#include "base/double_double.hpp"
#include "base/triangle.hpp"

namespace linfast {

using Vector = std::vector<Extended>;
using Symmetric = Triangle<Extended>;

// The leading block of `a`, as large as x, times x.
Vector multiply(const Symmetric& a, const Vector& x);

inline Extended dot(const Vector& x, const Vector& y) {
  return dot(x.data(), y.data(), std::ssize(x));
}

inline void add_scaled(Extended a, const Vector& x, Vector& y) {
  add_scaled(a, x.data(), y.data(), std::ssize(x));
}

// a += weight * x x', on the leading block as large as x.
void add_outer_product(Extended weight, const Vector& x, Symmetric& a);

// R a R', for the matrix R with the given rows. Zeros in them cost next to nothing.
Symmetric congruence(const Symmetric& a, const std::vector<Vector>& rows, int threads);

// The part of x that lies in the span of some orthonormal vectors.
Vector project(const Vector& x, const std::vector<Vector>& orthonormal);

// Makes linearly independent vectors orthonormal, with the same span.
void orthonormalise(std::vector<Vector>& vectors, int threads);

}  // namespace linfast
