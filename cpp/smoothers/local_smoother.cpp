#include "smoothers/local_smoother.hpp"

#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "base/errors.hpp"
#include "runtime/parallel.hpp"

namespace linfast {
namespace {

// With more predictors than grids serve, a fit at one place weighs each row in its window. One call
// may weigh so many in all.
constexpr Index kGridDimensions = 3;
constexpr double kMostWork = 2.5e11;

constexpr Index kScoredRows = 4096;  // by cross-validation, with over two predictors
constexpr double kUsualScores = 16;  // in one search for a bandwidth

constexpr const char* kRobustAdvice =
    "A robust fit is made at every row, three times. Pass robust=False, a narrow bandwidth or "
    "span, "
    "or a sample of the rows.";

void require_work_within_limit(double work, const char* advice) {
  if (work <= kMostWork) return;
  char figures[160];
  std::snprintf(
      figures, sizeof figures,
      "With more than three predictors this would weigh about %.1e pairs of rows, and the "
      "limit is %.1e. ",
      work, kMostWork);
  throw std::invalid_argument(std::string(figures) + advice);
}

struct Extent {
  double low = kInfinity, high = -kInfinity, mean = 0, deviation = 0;
};

Extent extent_of(const double* x, Index rows) {
  Extent extent;
  for (Index i = 0; i < rows; ++i)
    extent.low = std::min(extent.low, x[i]), extent.high = std::max(extent.high, x[i]);
  const double range = extent.high - extent.low;
  if (!(range > 0)) return {extent.low, extent.high, extent.low, 0};
  double sum = 0, squares = 0;  // in units of the range, which cannot overflow
  for (Index i = 0; i < rows; ++i) sum += (x[i] - extent.low) / range;
  const double mean = sum / double(rows);
  for (Index i = 0; i < rows; ++i) squares += std::pow((x[i] - extent.low) / range - mean, 2);
  extent.mean = extent.low + mean * range;
  extent.deviation = std::sqrt(squares / double(rows)) * range;
  return extent;
}

// A unit for each column. One column needs no particular one, and gets it from a few rows.
std::vector<double> natural_units(const Points& points) {
  std::vector<double> units;
  for (Index j = 0; j < points.dimensions; ++j) {
    double unit = extent_of(points.column(j), std::min<Index>(points.rows, 1024)).deviation;
    if (points.dimensions > 1 || unit == 0)
      unit = extent_of(points.column(j), points.rows).deviation;
    if (!(unit < 1e300)) throw DataError(Fault::too_large, DataError::kNoRow, j);
    if (unit > 0 && unit < 1e-290) throw DataError(Fault::too_small, DataError::kNoRow, j);
    // A power of two leaves equal distances equal.
    units.push_back(unit == 0 ? 1 : points.dimensions > 1 ? unit : std::ldexp(1, std::ilogb(unit)));
  }
  return units;
}

double median(std::vector<double>& values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return values.size() % 2 ? *middle : (*middle + *std::max_element(values.begin(), middle)) / 2;
}

// The greatest side of the box around all rows, and the least step between rows that are adjacent
// in the tree and not tied.
std::pair<double, double> coarsest_and_finest(const PointTree& tree,
                                              const std::vector<double>& units) {
  const Points& points = tree.points();
  double coarsest = 0, finest = kInfinity;
  for (Index j = 0; j < points.dimensions; ++j)
    coarsest = std::max(coarsest, (tree.high(1)[j] - tree.low(1)[j]) / units[j]);
  for (Index i = 1; i < points.rows; ++i) {
    double step = 0;
    for (Index j = 0; j < points.dimensions; ++j)
      step = std::max(step, std::abs(points.column(j)[i] - points.column(j)[i - 1]) / units[j]);
    if (step > 0) finest = std::min(finest, step);
  }
  return {coarsest, finest};
}

}  // namespace

LocalSmoother::LocalSmoother(PointCollector& rows, LocalOptions options, int threads)
    : origin_(rows.count().origin) {
  Points points = rows.take();
  LocalRule& rule = options.rule;
  const bool choose = rule.units.empty() && !rule.neighbors;
  if (choose && points.dimensions > kGridDimensions) {
    // The search begins with windows that hold every row, and a Gaussian's stay nearly that wide.
    const double n = double(points.rows);
    require_work_within_limit(kUsualScores * kScoredRows * n,
                              "Cross-validation needs them. Pass bandwidth, neighbors or span, or "
                              "choose the bandwidth on a sample of the rows.");
    if (rule.kernel == Kernel::gaussian)
      require_work_within_limit(options.reweightings * n * n, kRobustAdvice);
  }
  if (rule.units.empty()) rule.units = natural_units(points);
  if (std::ssize(rule.units) != points.dimensions || rule.neighbors > points.rows)
    throw std::invalid_argument("the rule does not suit the rows");
  tree_ =
      std::make_unique<PointTree>(in_tree_order(std::move(points), rule.units, threads), threads);
  measure_target();
  if (choose) rule.units = cross_validated_units(rule, threads);
  settle(rule, threads);
  require_work(double(options.reweightings * tree_->points().rows), kRobustAdvice);
  for (int round = 0; round < options.reweightings; ++round) {
    robustness_ = robustness_of_fit(threads);
    settle(rule, threads);
  }
}

LocalSmoother::LocalSmoother(std::vector<double> origin, Points ordered, LocalRule rule,
                             Buffer<double> robustness, int threads)
    : origin_(std::move(origin)),
      tree_(std::make_unique<PointTree>(std::move(ordered), threads)),
      robustness_(std::move(robustness)) {
  measure_target();
  settle(rule, threads);
}

void LocalSmoother::settle(const LocalRule& rule, int threads) {
  const Points& points = tree_->points();
  if (robustness_.size()) {
    auto weights = Buffer<double>::zeros(points.rows + Points::kPadding);
    for (Index i = 0; i < points.rows; ++i) weights[i] = points.weight(i) * robustness_[i];
    tree_->reweigh(std::move(weights), threads);
  }
  surface_ = std::make_unique<Surface>(*tree_, LocalRule(rule), tolerance_, 1, threads);
}

// How many rows a fit weighs, on average over some evenly spread training rows.
double LocalSmoother::typical_window() const {
  constexpr Index kPlaces = 32;
  const Points& points = tree_->points();
  const LocalFitter fitter(*tree_, rule());
  SearchScratch scratch;
  Index rows = 0;
  for (Index k = 0; k < kPlaces; ++k) {
    fitter.at(tree_->place((2 * k + 1) * points.rows / (2 * kPlaces)).data(), scratch);
    for (const Index leaf : scratch.leaves) rows += tree_->shape().size(leaf);
  }
  return double(rows) / kPlaces;
}

// Refuses to fit at so many places if that is too much work.
void LocalSmoother::require_work(double places, const char* advice) const {
  const Points& points = tree_->points();
  if (points.dimensions > kGridDimensions && places * double(points.rows) > kMostWork)
    require_work_within_limit(places * typical_window(), advice);
}

// Interpolation must be slight beside both the spread of y and its noise.
void LocalSmoother::measure_target() {
  const Points& points = tree_->points();
  const double* y = points.y();
  double largest = 0;
  for (Index i = 0; i < points.rows; ++i) largest = std::max(largest, std::abs(y[i]));
  require_squarable(largest, points.dimensions);
  require_squarable(std::sqrt(tree_->weight(1)), DataError::kWeights);

  std::vector<double> sample, steps;
  for (Index i = 0; i + 1 < points.rows; i += 1 + points.rows / 4096) {
    sample.push_back(y[i]);
    if (y[i + 1] != y[i]) steps.push_back(std::abs(y[i + 1] - y[i]));
  }
  deviation_ = extent_of(sample.data(), std::ssize(sample)).deviation;
  const double noise = steps.empty() ? deviation_ : median(steps);
  tolerance_ = std::clamp(1e-3 * noise, 1e-10 * deviation_, 1e-4 * deviation_);
}

// Halves the bandwidth from the width of the data down, and then refines the best. The score is the
// leave-one-out error, which each row's residual and leverage give.
std::vector<double> LocalSmoother::cross_validated_units(LocalRule rule, int threads) const {
  const Points& points = tree_->points();
  const std::vector<double> units = rule.units;
  const auto [coarsest, finest] = coarsest_and_finest(*tree_, units);
  if (coarsest == 0) return units;
  const Extent target = extent_of(points.y(), points.rows);
  const Index stride = points.dimensions > 2 ? divide_up(points.rows, kScoredRows) : 1;
  const auto scaled = [&](double log_factor) {
    std::vector<double> result = units;
    for (double& unit : result) unit *= std::exp2(log_factor);
    return result;
  };
  double df = 0;
  const auto score = [&](double log_factor) {
    rule.units = scaled(log_factor);
    const auto sums =
        Surface(*tree_, rule, tolerance_, stride, threads)
            .sum_over_rows(
                stride, threads,
                [&](Index row, Index step, Index count, const Estimate* fits,
                    Surface::Sums& total) {
                  double squares = 0, trace = 0;
                  for (const Estimate* fit = fits; fit < fits + count; ++fit, row += step) {
                    const double y = points.y()[row], w = points.weight(row),
                                 own = w * fit->leverage;
                    // A lone row cannot be predicted, and a wild extrapolation must not decide.
                    const double guess =
                        own < 1 - 1e-7 ? y - (y - fit->value) / (1 - own) : target.mean;
                    squares +=
                        w * std::pow(y - std::min(std::max(guess, target.low), target.high), 2);
                    trace += own < 1 ? own : 1;
                  }
                  total[0] += squares, total[1] += trace;
                });
    df = sums[1] * double(stride);
    return sums[0];
  };

  // A score that has risen can fall again at a finer scale, so the search goes on for a while.
  const double enough_df = std::min(double(points.rows) / 4, 200.0);
  const double top = std::log2(coarsest) + 1, bottom = std::max(std::log2(finest) - 2, top - 64);
  double best = top, least = kInfinity;
  for (double place = top; place >= bottom; --place) {
    const double found = score(place);
    if (found < least * (1 - 1e-9)) {
      best = place, least = found;
    } else if (df > enough_df || least == 0) {
      break;
    }
  }
  return scaled(best == top ? top : refine_minimum(score, best - 1, best, best + 1, least, 6));
}

// The bisquare of each residual over six times their median.
Buffer<double> LocalSmoother::robustness_of_fit(int threads) const {
  const Points& points = tree_->points();
  Buffer<double> factors(points.rows);
  surface_->sum_over_rows(
      1, threads, [&](Index first, Index, Index count, const Estimate* fits, Surface::Sums&) {
        for (Index i = 0, row = first; i < count; ++i, ++row) {
          const double size =
              std::abs(points.y()[row] - fits[i].value) * std::sqrt(points.weight(row));
          factors[row] = std::isnan(size) ? kInfinity : size;
        }
      });
  std::vector<double> sizes(factors.data(), factors.data() + points.rows);
  // Residuals that are only rounding must not tell rows apart.
  const double least = 1e-7 * deviation_ * std::sqrt(points.weight(0)) + 1e-280;
  const double limit = std::max(6 * median(sizes), least);
  for (Index i = 0; i < points.rows; ++i)
    factors[i] = factors[i] < limit ? std::pow(1 - std::pow(factors[i] / limit, 2), 2) : 0;
  return factors;
}

void LocalSmoother::evaluate(const Batch& batch, int threads, double* value,
                             double* variance) const {
  require_work(double(batch.rows),
               "Predict at fewer places, or fit with neighbors, a narrow bandwidth or span, or a "
               "sample of the rows.");
  answer_rows(batch, origin_, threads, value, variance,
              std::bind_front(&Surface::answer, surface_.get()));
}

LocalNoise LocalSmoother::noise(int threads) const {
  const Points& points = tree_->points();
  require_work(double(points.rows),
               "Bands, df and sigma need the fit at every training row. Fit with neighbors, a "
               "narrow bandwidth or span, or a sample of the rows.");
  const double* weights = tree_->weights();
  const bool robust = robustness_.size();
  const auto [df, df_resid, squares] = surface_->sum_over_rows(
      1, threads, [&](Index first, Index, Index count, const Estimate* fits, Surface::Sums& sums) {
        for (Index i = 0, row = first; i < count; ++i, ++row) {
          if (std::isnan(fits[i].value)) continue;
          const double w = weights ? weights[row] : 1, own = w * fits[i].leverage;
          sums[0] += own;
          sums[1] += 1 - 2 * own + w * fits[i].variance;
          sums[2] +=
              w * (robust ? robustness_[row] : 1) * std::pow(points.y()[row] - fits[i].value, 2);
        }
      });
  const double sigma = df_resid > 1e-6 ? std::sqrt(squares / df_resid) : kUndefined;
  if (!robust) return {df, df_resid, sigma, sigma};

  // An M-estimate has the variance mean(psi^2) / mean(psi')^2, where psi is the residual times its
  // factor. The estimates' variances take the factors for precisions, which their mean undoes.
  double slope = 0, kept = 0;
  for (Index i = 0; i < points.rows; ++i) {
    slope += (5 * robustness_[i] - 4 * std::sqrt(robustness_[i])) / double(points.rows);
    kept += robustness_[i] / double(points.rows);
  }
  const double robust_sigma = slope > 0 ? sigma / slope : kUndefined;
  return {df, df_resid, robust_sigma, robust_sigma * std::sqrt(kept)};
}

}  // namespace linfast
