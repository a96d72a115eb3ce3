#include "linalg/jacobi.hpp"

#include <algorithm>
#include <cmath>

namespace linfast {

std::vector<Eigenpair> eigenpairs(std::vector<std::vector<double>> a) {
  constexpr int kMostSweeps = 50;
  const std::size_t size = a.size();
  std::vector<Eigenpair> pairs(size, {0, std::vector<double>(size)});
  for (std::size_t i = 0; i < size; ++i) pairs[i].vector[i] = 1;

  bool turned = true;
  for (int sweep = 0; turned && sweep < kMostSweeps; ++sweep) {
    turned = false;
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t j = i + 1; j < size; ++j) {
        if (!(std::abs(a[i][j]) > 0x1p-54 * (std::abs(a[i][i]) + std::abs(a[j][j])))) continue;
        const double gap = (a[j][j] - a[i][i]) / (2 * a[i][j]);
        const double tangent = std::copysign(1.0, gap) / (std::abs(gap) + std::sqrt(gap * gap + 1));
        const double cosine = 1 / std::sqrt(tangent * tangent + 1), sine = tangent * cosine;
        const auto turn = [&](double& x, double& y) {
          const double first = cosine * x - sine * y;
          y = sine * x + cosine * y;
          x = first;
        };
        for (std::size_t k = 0; k < size; ++k) turn(a[i][k], a[j][k]);
        for (std::size_t k = 0; k < size; ++k) turn(a[k][i], a[k][j]);
        for (std::size_t k = 0; k < size; ++k) turn(pairs[i].vector[k], pairs[j].vector[k]);
        a[i][j] = a[j][i] = 0;
        turned = true;
      }
    }
  }
  for (std::size_t i = 0; i < size; ++i) pairs[i].value = a[i][i];
  std::stable_sort(pairs.begin(), pairs.end(),
                   [](const Eigenpair& x, const Eigenpair& y) { return x.value < y.value; });
  return pairs;
}

}  // namespace linfast
