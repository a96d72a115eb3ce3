#include "models/scaled_problem.hpp"

namespace linfast {

std::vector<double> penalty_scales(const Moments& moments, const Penalty& penalty) {
  moments.require_no_underflow();
  std::vector<double> scales(moments.predictors);
  for (Index j = 0; j < moments.predictors; ++j) {
    const double squares =
        penalty.intercept ? moments.centred->at(j, j).hi : moments.uncentred_squares(j);
    if (squares > moments.noise(j))
      scales[j] = penalty.standardize ? std::sqrt(squares / moments.weight.hi) : 1;
  }
  return scales;
}

Square scaled_products(const Moments& moments, bool centred, const std::vector<double>& scales) {
  const Index size = moments.columns();
  std::vector<double> factors(size, 1.0), means(size);
  for (Index j = 0; j < std::ssize(scales); ++j) factors[j] = scales[j] > 0 ? 1 / scales[j] : 0;
  for (Index j = 0; j < size && !centred; ++j) means[j] = moments.mean(j).hi;
  Square products(size);
  for (Index i = 0; i < size; ++i) {
    const Extended* row = moments.centred->row(i);
    for (Index j = i; j < size; ++j)
      products.row(i)[j] = products.row(j)[i] =
          (row[j].hi + moments.weight.hi * means[i] * means[j]) * factors[i] * factors[j];
  }
  return products;
}

}  // namespace linfast
