#include "models/least_squares.hpp"

#include <atomic>
#include <limits>
#include <stdexcept>

#include "runtime/parallel.hpp"

namespace linfast {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Up to this condition number, products with the inverse keep nine digits in double precision.
constexpr double kPlainCondition = 1000;

std::shared_ptr<const Symmetric> gram_of(const Moments& moments, bool intercept) {
  if (!moments.centred) throw std::invalid_argument("there are no rows to fit");
  moments.require_no_underflow();
  return intercept ? moments.centred : std::make_shared<Symmetric>(moments.uncentred());
}

std::vector<double> noise_of(const Moments& moments) {
  std::vector<double> noise(moments.predictors);
  for (Index j = 0; j < moments.predictors; ++j) noise[j] = moments.noise(j);
  return noise;
}

}  // namespace

LeastSquares::LeastSquares(const Moments& moments, bool intercept, const FactorOptions& options)
    : moments_(moments),
      intercept_(intercept),
      collinear_(options.collinear),
      gram_(gram_of(moments, intercept)),
      factor_(gram_, noise_of(moments), moments.counts.rows - intercept, options,
              intercept ? moments.cholesky : nullptr),
      residual_squares_(moments.targets),
      explained_squares_(moments.targets) {
  moments_.cholesky.reset();
  const Index p = moments.predictors;
  model_.centre.resize(p);
  model_.slopes.resize(moments.targets);
  model_.levels.resize(moments.targets, 0.0);
  for (Index j = 0; j < p && intercept; ++j) model_.centre[j] = moments.mean(j).hi;

  std::atomic<bool> terms_cancel = false;
  parallel_for(moments.targets, p > 32 ? options.threads : 1, [&](Index t, int) {
    const Index y = p + t;
    const Extended total = gram_->at(y, y);
    const bool constant = total.hi <= 0x1p-156 * moments.uncentred_squares(y);
    Vector products(p, 0.0);
    for (Index j = 0; j < p && !constant; ++j) products[j] = gram_->row(j)[y];
    auto [slopes, explained] = factor_.solve(products);

    double terms = total.hi;
    for (Index j = 0; j < p; ++j) terms += slopes[j].hi * (slopes[j].hi * gram_->row(j)[j].hi);
    const double residual = (total - explained).hi;
    const bool resolved = !constant && rank() < moments.counts.rows && residual > 0x1p-100 * terms;
    residual_squares_[t] = resolved ? residual : 0;
    explained_squares_[t] = std::max(explained.hi, 0.0);
    if (!constant && residual < 1e-8 * terms) terms_cancel = true;

    factor_.resolve_dependence(slopes);
    if (intercept) {
      model_.levels[t] = moments.mean(y);
      for (Index j = 0; j < p; ++j)
        model_.levels[t] -= slopes[j] * moments.mean_less(j, model_.centre[j]);
    }
    model_.slopes[t] = std::move(slopes);
  });
  if (terms_cancel) model_.precision = Precision::extended;
}

// A relation between centred columns involves the intercept unless it also holds for their means,
// to within what the noise in its coefficients can explain.
bool LeastSquares::entangles_intercept(const Relation& relation, const Symmetric& inverse) const {
  Vector means(relation.coefficients.size());
  for (Index k = 0; k < std::ssize(means); ++k)
    means[k] = relation.coefficients[k].hi != 0 ? moments_.mean(k) : 0.0;
  const double gap = (moments_.mean(relation.dependent) - dot(relation.coefficients, means)).hi;
  return gap * gap >
         relation.noise * (1 / moments_.weight.hi + dot(means, multiply(inverse, means)).hi);
}

LeastSquares::Inverse LeastSquares::inverse(int threads) const {
  const Index p = moments_.predictors;
  const Symmetric slopes = factor_.inverse(threads);
  const double condition = factor_.condition(slopes);
  Inverse result{{model_.centre, Symmetric(p + 1),
                  condition < kPlainCondition ? Precision::plain : Precision::extended},
                 factor_.entangled(slopes),
                 {},
                 std::vector<double>(p),
                 has_full_rank() ? condition : kInfinity};
  Symmetric& matrix = result.covariance.matrix;

  Vector rest(p, 0.0);  // of the means, beyond the centre
  for (Index j = 0; j < p && intercept_; ++j) rest[j] = moments_.mean_less(j, model_.centre[j]);
  const Vector mixed = multiply(slopes, rest);
  for (Index i = 0; i < p; ++i) {
    std::copy(slopes.row(i) + i, slopes.row(i) + p, matrix.row(i) + i);
    matrix.row(i)[p] = -mixed[i];
    result.inflation[i] = result.entangled[i] ? kInfinity : (slopes.at(i, i) * gram_->at(i, i)).hi;
  }
  if (intercept_) matrix.at(p, p) = 1.0 / moments_.weight + dot(rest, mixed);

  const auto& relations = factor_.relations();
  result.entangled.push_back(
      intercept_ && std::any_of(relations.begin(), relations.end(), [&](const Relation& relation) {
        return entangles_intercept(relation, slopes);
      }));
  result.undetermined = result.entangled;
  if (collinear_ == Collinear::drop) {
    result.undetermined.assign(p + 1, false);
    for (const Relation& relation : relations) result.undetermined[relation.dependent] = true;
  }
  return result;
}

}  // namespace linfast
