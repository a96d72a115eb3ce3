#include "linalg/tridiagonal.hpp"

#include "runtime/parallel.hpp"

namespace linfast {
namespace {

constexpr double kLargestCondition = 1e8;

// Turns x into the v for which I - v v' maps x onto the first axis, and returns where it lands.
double make_reflector(double* x, Index count) {
  double largest = 0;
  for (Index i = 0; i < count; ++i) largest = std::max(largest, std::abs(x[i]));
  if (largest == 0) return 0;
  for (Index i = 0; i < count; ++i) x[i] /= largest;
  const double length = std::copysign(std::sqrt(dot(x, x, count)), x[0]);
  x[0] += length;
  const double scale = 1 / std::sqrt(length * x[0]);
  for (Index i = 0; i < count; ++i) x[i] *= scale;
  return -length * largest;
}

}  // namespace

// Each reflection changes the rest of the matrix by -(v w' + w v'). That is put off until the next
// one reads the rows, so that the upper triangle is swept once a step.
Tridiagonal::Tridiagonal(Square matrix, Index size)
    : reflectors_(std::move(matrix)), size_(size), diagonal_(size), beside_(size) {
  std::vector<double> w(size), next(size), none(size);
  const double* v = none.data();
  const auto catch_up = [&](Index i) {
    double* __restrict row = reflectors_.row(i);
    const double v_i = v[i], w_i = w[i];
    for (Index j = i; j < size; ++j) row[j] -= v_i * w[j] + w_i * v[j];
    return row;
  };
  for (Index k = 0; k < size; ++k) {
    check_interrupt();
    double* u = catch_up(k);
    const Index rest = size - k - 1;
    diagonal_[k] = u[k];
    beside_[k] = make_reflector(u + k + 1, rest);
    norm_ = std::max(norm_, std::abs(diagonal_[k]) + std::abs(beside_[k]));
    std::ranges::fill(next, 0.0);
    for (Index i = k + 1; i < size; ++i) {
      const double* row = catch_up(i);
      next[i] += dot(row + i, u + i, size - i);
      add_scaled(u[i], row + i + 1, next.data() + i + 1, size - i - 1);
    }
    double* product = next.data() + k + 1;
    add_scaled(-dot(product, u + k + 1, rest) / 2, u + k + 1, product, rest);
    w.swap(next);
    v = u;
  }
}

std::vector<double> Tridiagonal::pivots(double shift) const {
  std::vector<double> d(size_);
  for (Index i = 0; i < size_; ++i)
    d[i] = diagonal_[i] + shift - (i ? beside_[i - 1] * (beside_[i - 1] / d[i - 1]) : 0);
  return d;
}

bool Tridiagonal::resolves(double shift) const {
  return std::ranges::all_of(pivots(shift - norm_ / kLargestCondition),
                             [](double pivot) { return pivot > 0; });
}

void Tridiagonal::reflect(Index k, double* x) const {
  const double* v = reflectors_.row(k) + k + 1;
  add_scaled(-dot(v, x + k + 1, size_ - k - 1), v, x + k + 1, size_ - k - 1);
}

void Tridiagonal::rotate(double* x) const {
  for (Index k = 0; k < size_; ++k) reflect(k, x);
}

void Tridiagonal::solve(double shift, double* x) const {
  const std::vector<double> d = pivots(shift);
  for (Index i = 1; i < size_; ++i) x[i] -= beside_[i - 1] / d[i - 1] * x[i - 1];
  for (Index i = size_; i-- > 0;)
    x[i] = (x[i] - (i + 1 < size_ ? beside_[i] * x[i + 1] : 0)) / d[i];
  for (Index k = size_; k-- > 0;) reflect(k, x);
}

}  // namespace linfast
