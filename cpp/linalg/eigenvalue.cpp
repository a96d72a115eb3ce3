#include "linalg/eigenvalue.hpp"

#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "runtime/parallel.hpp"

namespace linfast {
namespace {

// Bisection on the signs of the pivots of a tridiagonal matrix less a shift.
double largest_of_tridiagonal(const std::vector<double>& diagonal,
                              const std::vector<double>& beside, int bits) {
  const auto is_above_all = [&](double shift) {
    double pivot = shift - diagonal[0];
    for (std::size_t i = 1; i < diagonal.size() && pivot > 0; ++i)
      pivot = shift - diagonal[i] - beside[i - 1] / pivot * beside[i - 1];
    return pivot > 0;
  };
  double low = *std::max_element(diagonal.begin(), diagonal.end()), high = 3 * low;
  for (int i = 0; i < bits; ++i) (is_above_all((low + high) / 2) ? high : low) = (low + high) / 2;
  return low;
}

}  // namespace

double largest_eigenvalue(Index size, int steps, const std::function<void(double*)>& apply) {
  const int bits = std::min(50, 2 * steps);  // few steps give only a rough figure
  steps = static_cast<int>(std::min<Index>(steps, size));
  std::vector<double> storage(3 * size), diagonal, beside;
  diagonal.reserve(steps);
  beside.reserve(steps);
  double *previous = storage.data(), *current = previous + size, *next = current + size;
  const auto dot = [&](const double* a, const double* b) {
    return std::inner_product(a, a + size, b, 0.0);
  };

  std::uint64_t state = 1;  // a fixed start that is not orthogonal to any natural direction
  for (Index i = 0; i < size; ++i) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    next[i] = static_cast<double>(state >> 11) * 0x1p-53 - 0.5;
  }
  double norm = std::sqrt(dot(next, next));
  for (int step = 0; step < steps; ++step) {
    for (Index i = 0; i < size; ++i) {
      previous[i] = current[i];
      current[i] = next[i] /= norm;
    }
    apply(next);
    diagonal.push_back(dot(current, next));
    for (Index i = 0; i < size; ++i) next[i] -= diagonal.back() * current[i] + norm * previous[i];
    norm = std::sqrt(dot(next, next));
    if (!(norm > 1e-12 * diagonal[0])) break;
    beside.push_back(norm);
    if (size > 256) check_interrupt();
  }
  return diagonal.empty() ? 0 : largest_of_tridiagonal(diagonal, beside, bits);
}

}  // namespace linfast
