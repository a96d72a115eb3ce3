#include "models/penalised.hpp"

#include <atomic>
#include <limits>

#include "linalg/tridiagonal.hpp"
#include "models/lasso.hpp"
#include "models/scaled_problem.hpp"
#include "runtime/parallel.hpp"

namespace linfast {
namespace {

constexpr Index kRidgeStrengths = 50, kLassoStrengths = 100;

// Below this share of its terms, a sum of squares in double precision has too few digits.
constexpr double kLeastShare = 1e-6;

std::vector<double> geometric(double from, double to, Index count) {
  std::vector<double> values(count);
  const double step = (std::log(to) - std::log(from)) / static_cast<double>(count - 1);
  for (Index i = 0; i < count; ++i) values[i] = from * std::exp(step * static_cast<double>(i));
  return values;
}

Extended mean_residual(const LinearModel& model, Index target, const Moments& moments) {
  Extended mean = moments.mean(moments.predictors + target) - model.levels[target];
  for (Index j = 0; j < moments.predictors; ++j)
    if (const Extended slope = model.slopes[target][j]; slope.hi != 0)
      mean -= slope * moments.mean_less(j, model.centre[j]);
  return mean;
}

// Scores many models on the same rows.
class Validator {
 public:
  explicit Validator(const Moments& moments)
      : moments_(moments), products_(scaled_products(moments, true, {})) {}

  double mean_squared_error(const LinearModel& model, const double* slopes) const {
    const Index p = moments_.predictors;
    double total = 0;
    for (Index t = 0; t < moments_.targets; ++t, slopes += p) {
      const double mean = mean_residual(model, t, moments_).hi;
      double terms = products_.row(p + t)[p + t],
             squares = terms + moments_.weight.hi * mean * mean;
      for (Index j = 0; j < p; ++j) {
        if (slopes[j] == 0) continue;
        const double* row = products_.row(j);
        squares += slopes[j] * (2 * (dot(row, slopes, j) - row[p + t]) + row[j] * slopes[j]);
        terms += slopes[j] * (row[j] * slopes[j]);
      }
      total += squares > kLeastShare * terms ? squares : squared_error(model, t, moments_);
    }
    return total / moments_.weight.hi / static_cast<double>(moments_.targets);
  }

 private:
  const Moments& moments_;
  Square products_;
};

void unscale(const std::vector<double>& scales, double* slopes) {
  for (const double scale : scales) *slopes = scale > 0 ? *slopes / scale : 0, ++slopes;
}

void ridge_path(const Moments& moments, const Penalty& penalty,
                const std::vector<double>& strengths, Path& path) {
  const Index p = moments.predictors;
  const std::vector<double> scales = penalty_scales(moments, penalty);
  Square products = scaled_products(moments, penalty.intercept, scales);
  std::vector<std::vector<double>> rotated;
  for (Index y = p; y < moments.columns(); ++y)
    rotated.emplace_back(products.row(y), products.row(y) + p);
  // A zeroed column solves to zero with any diagonal, and must not make the matrix look singular.
  double largest = 0;
  for (Index j = 0; j < p; ++j) largest = std::max(largest, products.row(j)[j]);
  for (Index j = 0; j < p; ++j)
    if (scales[j] == 0) products.row(j)[j] = largest;
  const Tridiagonal reduced(std::move(products), p);
  for (auto& right : rotated) reduced.rotate(right.data());

  double* slopes = path.slopes.data();
  for (const double strength : strengths) {
    check_interrupt();
    if (!reduced.resolves(strength)) {
      const LeastSquares fit = fit_ridge(moments, penalty, strength, 1);
      for (const Vector& target : fit.model().slopes)
        slopes = std::ranges::transform(target, slopes, &Extended::hi).out;
      continue;
    }
    for (const auto& right : rotated) {
      std::ranges::copy(right, slopes);
      reduced.solve(strength, slopes);
      unscale(scales, slopes);
      slopes += p;
    }
  }
}

void lasso_path(const Moments& moments, const Penalty& penalty,
                const std::vector<double>& strengths, Path& path) {
  const Index p = moments.predictors;
  const std::vector<double> scales = penalty_scales(moments, penalty);
  const Square products = scaled_products(moments, penalty.intercept, scales);
  for (Index t = 0; t < moments.targets; ++t) {
    Lasso lasso(products, p, p + t);
    const auto solve = [&](double strength) {
      return lasso.solve(strength * penalty.l1_ratio, strength * (1 - penalty.l1_ratio),
                         penalty.tolerance, penalty.max_sweeps);
    };
    double reached = 0;
    for (Index j = 0; j < p; ++j)
      reached = std::max(reached, std::abs(products.row(p + t)[j]) / penalty.l1_ratio);
    for (Index s = 0; s < std::ssize(strengths); ++s) {
      // Halving the strength keeps the active set small, where one leap would let in every column.
      const double strength = strengths[s] * moments.weight.hi;
      for (int leg = 0; leg < 40 && reached > 2 * strength; ++leg) solve(reached /= 2);
      const auto [sweeps, gap] = solve(strength);
      reached = std::min(reached, strength);
      path.sweeps[s] += sweeps;
      path.gaps[s] = std::max(path.gaps[s], gap);
      path.converged &= gap <= penalty.tolerance;
      double* slopes = path.slopes.data() + (s * moments.targets + t) * p;
      std::ranges::copy(lasso.slopes(), slopes);
      unscale(scales, slopes);
    }
  }
}

Path fit_path(const Moments& moments, const Moments* held_out, const Penalty& penalty,
              const std::vector<double>& strengths) {
  const Index count = std::ssize(strengths), each = moments.targets * moments.predictors;
  Path path{
      std::vector<double>(count * each), {}, std::vector<double>(count), std::vector<Index>(count)};
  (penalty.l1_ratio == 0 ? ridge_path : lasso_path)(moments, penalty, strengths, path);
  if (!held_out) return path;
  const Validator validator(*held_out);
  for (Index s = 0; s < count; ++s) {
    const double* slopes = path.slopes.data() + s * each;
    path.errors.push_back(validator.mean_squared_error(
        model_with_slopes(moments, penalty.intercept, slopes), slopes));
  }
  path.slopes = std::vector<double>();
  return path;
}

// Only the calling thread sees an interrupt, and a path is long. So the others watch for its
// failure.
struct GivenUp {};
thread_local const std::atomic<bool>* failure = nullptr;

void give_up_after_failure() {
  if (*failure) throw GivenUp{};
}

}  // namespace

std::vector<double> default_strengths(const Moments& moments, const Penalty& penalty) {
  const Index p = moments.predictors;
  const std::vector<double> scales = penalty_scales(moments, penalty);
  const Square products = scaled_products(moments, penalty.intercept, scales);
  double least = std::numeric_limits<double>::infinity(), most = 0, entry = 0;
  for (Index j = 0; j < p; ++j) {
    if (scales[j] == 0) continue;
    least = std::min(least, products.row(j)[j]);
    most = std::max(most, products.row(j)[j]);
    for (Index y = p; y < moments.columns(); ++y)
      entry = std::max(entry, std::abs(products.row(j)[y]));
  }
  if (entry == 0) return {1.0};
  if (penalty.l1_ratio == 0) {
    const double rows = static_cast<double>(moments.counts.rows);
    return geometric(1000 * most, least / (1000 * rows), kRidgeStrengths);
  }
  // The path goes on until the column in the smallest units has had its chance too.
  const double top = entry / (moments.weight.hi * penalty.l1_ratio);
  return geometric(top, top * 1e-4 * std::sqrt(least / most), kLassoStrengths);
}

std::vector<Path> fit_paths(const Moments& all, const std::vector<Split>& splits,
                            const Penalty& penalty, const std::vector<double>& strengths,
                            int threads) {
  std::vector<Path> paths(splits.size() + 1);
  std::atomic<bool> failed = false;
  parallel_for(std::ssize(paths), threads, [&](Index k, int seat) {
    std::optional<InterruptScope> following;
    if (seat != 0) following.emplace(give_up_after_failure);
    failure = &failed;
    try {
      paths[k] = k ? fit_path(splits[k - 1].training, &splits[k - 1].held_out, penalty, strengths)
                   : fit_path(all, nullptr, penalty, strengths);
    } catch (const GivenUp&) {
      // The loop rethrows what caused it.
    } catch (...) {
      failed = true;
      throw;
    }
  });
  return paths;
}

// The penalty amounts to one more row for each predictor.
LeastSquares fit_ridge(const Moments& moments, const Penalty& penalty, double strength,
                       int threads) {
  Moments padded = moments;
  if (strength > 0) {
    const std::vector<double> scales = penalty_scales(moments, penalty);
    auto centred = std::make_shared<Symmetric>(*moments.centred);
    for (Index j = 0; j < moments.predictors; ++j) {
      const double added = strength * (scales[j] > 0 ? scales[j] * scales[j] : 1);
      if (added > moments.noise(j)) centred->at(j, j) += added;
    }
    padded.centred = std::move(centred);
    padded.cholesky.reset();
    padded.counts.rows += moments.predictors;
  }
  return LeastSquares(padded, penalty.intercept, {.threads = threads});
}

LinearModel model_with_slopes(const Moments& moments, bool intercept, const double* slopes) {
  const Index p = moments.predictors;
  LinearModel model{std::vector<double>(p), {}, Vector(moments.targets, 0.0)};
  for (Index j = 0; j < p && intercept; ++j) model.centre[j] = moments.mean(j).hi;
  for (Index t = 0; t < moments.targets; ++t) {
    model.slopes.emplace_back(slopes + t * p, slopes + (t + 1) * p);
    if (intercept) model.levels[t] = mean_residual(model, t, moments);
  }
  return model;
}

double squared_error(const LinearModel& model, Index target, const Moments& moments) {
  Vector form = model.slopes.at(target);
  form.resize(moments.predictors + target + 1, 0.0);
  form.back() = -1.0;
  const Extended mean = mean_residual(model, target, moments);
  const Extended squares =
      dot(form, multiply(*moments.centred, form)) + moments.weight * mean * mean;
  return std::max(squares.hi, 0.0);
}

}  // namespace linfast
