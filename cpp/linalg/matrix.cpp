#include "linalg/matrix.hpp"

#include "runtime/parallel.hpp"

namespace linfast {

Vector multiply(const Symmetric& a, const Vector& x) {
  const Index size = std::ssize(x);
  Vector y(size, 0.0);
  for (Index i = 0; i < size; ++i) {
    y[i] += dot(a.row(i) + i, x.data() + i, size - i);
    add_scaled(x[i], a.row(i) + i + 1, y.data() + i + 1, size - i - 1);
  }
  return y;
}

void add_outer_product(Extended weight, const Vector& x, Symmetric& a) {
  for (Index i = 0, size = std::ssize(x); i < size; ++i)
    if (x[i].hi != 0) add_scaled(weight * x[i], x.data() + i, a.row(i) + i, size - i);
}

Symmetric congruence(const Symmetric& a, const std::vector<Vector>& rows, int threads) {
  const Index size = a.size(), count = std::ssize(rows);
  std::vector<Vector> full(size, Vector(size));
  for (Index i = 0; i < size; ++i)
    for (Index j = i; j < size; ++j) full[i][j] = full[j][i] = a.row(i)[j];
  std::vector<std::pair<Index, Index>> filled(count, {0, size});
  for (Index i = 0; i < count; ++i) {
    auto& [first, last] = filled[i];
    while (first < last && rows[i][first].hi == 0) ++first;
    while (first < last && rows[i][last - 1].hi == 0) --last;
  }
  Symmetric result(count);
  parallel_for(count, size > 64 ? threads : 1, [&](Index i, int) {
    Vector half(size, 0.0);
    for (Index k = filled[i].first; k < filled[i].second; ++k)
      if (rows[i][k].hi != 0) add_scaled(rows[i][k], full[k], half);
    for (Index j = i; j < count; ++j) {
      const auto [first, last] = filled[j];
      result.row(i)[j] = dot(half.data() + first, rows[j].data() + first, last - first);
    }
  });
  return result;
}

Vector project(const Vector& x, const std::vector<Vector>& orthonormal) {
  Vector part(x.size(), 0.0);
  for (const Vector& direction : orthonormal) add_scaled(dot(direction, x), direction, part);
  return part;
}

// Modified Gram-Schmidt.
void orthonormalise(std::vector<Vector>& vectors, int threads) {
  const Index count = std::ssize(vectors);
  for (Index i = 0; i < count; ++i) {
    Vector& direction = vectors[i];
    double largest = 0;
    for (const Extended& value : direction) largest = std::max(largest, std::abs(value.hi));
    const double unit = std::ldexp(1.0, -std::ilogb(largest));  // keeps the squares in range
    for (Extended& value : direction) value *= unit;
    const Extended inverse_norm = 1.0 / sqrt(dot(direction, direction));
    for (Extended& value : direction) value *= inverse_norm;

    constexpr Index kAtOnce = 16;
    const Index later = count - i - 1;
    parallel_for(divide_up(later, kAtOnce), direction.size() > 256 ? threads : 1,
                 [&](Index item, int) {
                   for (Index k = item * kAtOnce; k < std::min(later, (item + 1) * kAtOnce); ++k)
                     add_scaled(-dot(direction, vectors[i + 1 + k]), direction, vectors[i + 1 + k]);
                 });
  }
}

}  // namespace linfast
