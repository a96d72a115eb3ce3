#include "nonlinear/problem.hpp"

#include <cmath>

#include "base/errors.hpp"
#include "moments/accumulate.hpp"

namespace linfast::nonlinear {
namespace {

constexpr double kFirstStep = 0x1p-17;  // of the parameter
constexpr double kLeastLoss = 1e-170;   // less is a perfect fit, whose squares would underflow

// Steps serve uncalibrated if they gave this error, for so many tangents, and while no column's
// norm changes by more than this factor from one to the next.
constexpr double kSmoothError = 1e-8;
constexpr int kMostAge = 12;
constexpr double kMostDrift = 100;

// On so few rows, choosing a shift and a precision costs more than extended sums do.
constexpr double kFewRows = 1024;

Moments moments_about_zero(const Batch& batch) {
  const std::vector<double> origin(batch.columns());
  return centre(sum_products(batch, origin.data(), Precision::extended, 1), origin, batch);
}

Block block_of(const double* values, Index rows, Index columns) {
  return {.data = reinterpret_cast<const std::byte*>(values),
          .columns = columns,
          .row_stride = sizeof(double),
          .column_stride = rows * Index{sizeof(double)}};
}

}  // namespace

Problem::Problem(Curve& curve, const Rows& rows)
    : curve_(curve),
      stencil_(curve),
      pass_([rows](const auto& visit) { visit(rows); }),
      n_(double(rows.count)),
      y_norm_(std::sqrt(squares_of(rows, rows.y))) {}

Problem::Problem(Curve& curve, Pass pass, const Moments& data, const Rows& sample)
    : curve_(curve),
      stencil_(curve),
      pass_(std::move(pass)),
      sampled_(std::make_unique<Problem>(curve, sample)),
      n_(double(data.counts.rows)),
      y_norm_(std::sqrt(data.uncentred_squares(data.predictors))) {}

void Problem::each_batch(const Point& params,
                         const std::function<void(const Rows&, const double*)>& visit) {
  pass_([&](const Rows& rows) {
    if (sampled_ || params != evaluated_) {
      values_.resize(rows.count);
      spare_.resize(rows.count);
      columns_.resize(rows.count * params.size());
      evaluated_.clear();
      curve_.values(rows, params, values_.data());
      evaluated_ = params;
    }
    visit(rows, values_.data());
  });
}

const double* Problem::residuals(const Rows& rows, const double* values) {
  std::transform(rows.y, rows.y + rows.count, values, spare_.data(), std::minus());
  return spare_.data();
}

double Problem::loss(const Point& params) {
  double total = 0;
  each_batch(params, [&](const Rows& rows, const double* values) {
    total += squares_of(rows, residuals(rows, values));
  });
  return std::isfinite(total) ? total : kInfinity;
}

double Problem::loss_noise(double loss) const {
  const double rounding = 16 * curve_.epsilon * y_norm_;
  return rounding * (std::sqrt(loss) + rounding) + 16 * kEpsilon * loss;
}

// In a single batch, this leaves the derivative in its column.
Difference Problem::calibrate_step(const Point& params, Index j, double step) {
  const auto measure = [&](double tried) {
    Variation total;
    each_batch(params, [&](const Rows& rows, const double* values) {
      stencil_.measure(rows, params, values, j, tried, spare_.data(), total);
    });
    return total;
  };
  return calibrate(curve_, params, j, step, measure, [&] {
    std::copy(spare_.begin(), spare_.end(), columns_.begin() + j * std::ssize(spare_));
  });
}

std::optional<Tangent> Problem::calibrated(const Point& params, const Tangent* near,
                                           bool analytic) {
  std::vector<Difference> differences;
  for (Index j = 0; j < std::ssize(params); ++j) {
    const double step =
        near ? near->differences[j].step : kFirstStep * (params[j] != 0 ? std::abs(params[j]) : 1);
    Difference found = sampled().calibrate_step(params, j, step);
    // It may act on a few rows only.
    if (!found.has_slope() && sampled_) found = calibrate_step(params, j, step);
    differences.push_back(found);
  }
  return sum(params, differences, [&](const Rows& rows, const double* values) {
    if (sampled_ || analytic)
      return stencil_.columns(rows, params, values, differences, Order::second, analytic,
                              columns_.data());
    for (Index j = 0; j < std::ssize(params); ++j)
      if (!differences[j].has_slope()) std::fill_n(&columns_[j * rows.count], rows.count, 0.0);
  });
}

std::optional<Tangent> Problem::rough_tangent(const Point& params, const Tangent& near) {
  const auto is_smooth = [](const Difference& d) { return d.error < kSmoothError; };
  if (near.age >= kMostAge || !std::ranges::all_of(near.differences, is_smooth))
    return tangent(params, &near);
  auto rough = sum(params, near.differences, [&](const Rows& rows, const double* values) {
    stencil_.columns(rows, params, values, near.differences, Order::first, curve_.has_jacobian,
                     columns_.data());
  });
  if (!rough) return tangent(params, &near);
  for (Index j = 0; j < std::ssize(params); ++j) {
    const double drift = rough->norms[j] / near.norms[j];
    if (!(1 / kMostDrift < drift && drift < kMostDrift)) return tangent(params, &near);
  }
  rough->age = near.age + 1;
  return rough;
}

std::optional<Tangent> Problem::sum(
    const Point& params, const std::vector<Difference>& differences,
    const std::function<void(const Rows&, const double*)>& fill_columns) {
  struct NotFinite {};  // unlike a DataError, it cannot come from reading the rows
  const Index p = std::ssize(params);
  const auto moments = [&](bool perfect) {
    Moments sums(p, 1);
    each_batch(params, [&](const Rows& rows, const double* values) {
      fill_columns(rows, values);
      Batch batch;
      batch.rows = rows.count;
      batch.targets = 1;
      batch.blocks = {block_of(columns_.data(), rows.count, p),
                      block_of(residuals(rows, perfect ? rows.y : values), rows.count, 1)};
      if (rows.weights) batch.weights = block_of(rows.weights, rows.count, 1);
      try {
        sums = n_ <= kFewRows && !sampled_ ? moments_about_zero(batch) : accumulate(sums, batch, 1);
      } catch (const DataError&) {
        throw NotFinite{};
      }
    });
    return sums;
  };
  try {
    Moments sums = moments(false);
    if (sums.uncentred_squares(p) < kLeastLoss) sums = moments(true);
    return Tangent(*this, params, differences, std::move(sums));
  } catch (const NotFinite&) {
    return {};
  }
}

}  // namespace linfast::nonlinear
