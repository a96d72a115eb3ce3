#include "models/family.hpp"

#include <numbers>
#include <stdexcept>

#include "base/elementary.hpp"
#include "kernels/tile.hpp"
#include "runtime/parallel.hpp"

namespace linfast {
namespace {

// A row that the model misses by far has next to no information. Raising that to this share of its
// score keeps the working residual finite, and leaves the gradient exact.
constexpr double kLeastInformation = 1e-20;

LINFAST_INLINE Vec larger(Vec a, Vec b) { return a > b ? a : b; }
LINFAST_INLINE Vec magnitude(Vec v) { return from_bits(bits(v) & ~bits(splat(-0.0))); }
LINFAST_INLINE bool any_true(auto comparison) { return any(reinterpret_cast<Bits>(comparison)); }
LINFAST_INLINE Vec x_log_x(Vec x) { return keep(x > 0.0, x * log(x)); }

double largest(Vec v) {
  double most = v[0];
  for (int lane = 1; lane < kLanes; ++lane) most = std::max(most, v[lane]);
  return most;
}

// Its products neither overflow nor become subnormal, which is slow.
LINFAST_INLINE Vec bounded_exp(Vec x) {
  return keep(x > -400.0, exp(larger(x < 300.0 ? x : splat(300), splat(-400))));
}

// Of rows at weight one. The derivatives are those of the log-likelihood in the linear predictor.
struct Rows {
  Vec score, information, half_deviance, miss;
};

template <Family F>
LINFAST_INLINE Rows rows_at(Vec eta, Vec y) {
  if constexpr (F == Family::binomial) {
    // Each tail is computed on its own, so that none is the difference of two numbers near one.
    const Vec odds = bounded_exp(-magnitude(eta)), total = 1.0 + odds;
    const Vec likely = 1.0 / total, unlikely = odds * likely;
    const auto rising = eta > 0.0;
    const Vec against = rising ? 1.0 - y : y, along = rising ? y : 1.0 - y;
    const Vec excess = along * unlikely - against * likely;
    Vec loss = against * magnitude(eta) + (log(total) + (odds - (total - 1.0)) * likely);
    if (any_true(along * against > 0.0)) loss += x_log_x(along) + x_log_x(against);
    return {rising ? excess : -excess, likely * unlikely, loss,
            keep(against > 0.0, magnitude(eta))};
  } else if constexpr (F == Family::poisson) {
    const Vec mean = bounded_exp(eta), gap = log(y > 0.0 ? y : splat(1)) - eta;
    return {y - mean, mean, y * gap - (y - mean), y > 0.0 ? magnitude(gap) : eta};
  } else {
    const Vec gap = log(y) - eta, ratio = bounded_exp(gap);
    return {ratio - 1.0, ratio, (ratio - 1.0) - gap, magnitude(gap)};
  }
}

template <Family F>
LINFAST_INLINE auto is_outside(Vec y) {
  if constexpr (F == Family::binomial) return (y < 0.0) | (y > 1.0);
  if constexpr (F == Family::poisson) return y < 0.0;
  if constexpr (F == Family::gamma) return y <= 0.0;
}

// x log x - x - log x!, of which every family's saturated log-likelihood is made. Stirling's series
// gives it for large x, and the recurrence of the factorial carries that down.
Vec stirling_rest(Vec x) {
  constexpr int kLift = 12;
  constexpr std::array kSeries{1. / 12,    -1. / 360, 1. / 1260,
                               -1. / 1680, 1. / 1188, -691. / 360360};
  const auto small = x < double{kLift};
  const Vec z = small ? x + double{kLift} : x, log_z = log(z), inverse = 1.0 / z;
  const Vec rest = -0.5 * (log_z + std::log(2 * std::numbers::pi)) -
                   inverse * elementary::polynomial(kSeries, inverse * inverse);
  Vec product = splat(1);
  for (double k = 1; k <= kLift; ++k) product *= x + k;
  const Vec descent = x_log_x(x) - z * log_z + double{kLift} + log(product);
  return keep(x > 0.0, rest + keep(small, descent));
}

template <Family F>
LINFAST_INLINE Vec saturated_loglik(Vec y, Vec weight, double dispersion) {
  if constexpr (F == Family::binomial) {
    if (!any_true(y * (1.0 - y) > 0.0)) return Vec{};
    return stirling_rest(weight * y) + stirling_rest(weight * (1.0 - y)) - stirling_rest(weight);
  } else if constexpr (F == Family::poisson) {
    return weight * stirling_rest(y);
  } else {
    const Vec shape = weight / dispersion;
    return stirling_rest(shape) + log(shape / y);
  }
}

template <class Body>
auto with_family(Family family, Body body) {
  if (family == Family::binomial) return body.template operator()<Family::binomial>();
  if (family == Family::poisson) return body.template operator()<Family::poisson>();
  return body.template operator()<Family::gamma>();
}

// Absent rows get a y that every family allows.
LINFAST_INLINE Vec outcome(const double* y, Vec scale) { return scale != 0.0 ? load(y) : splat(1); }

Batch without_targets(Batch batch) {
  if (batch.targets < 1 || batch.targets > 2 || std::ssize(batch.blocks) < batch.targets)
    throw std::invalid_argument("the targets must be y and perhaps an offset");
  for (; batch.targets > 0; --batch.targets) {
    if (batch.blocks.back().columns != 1) throw std::invalid_argument("y must be one column");
    batch.blocks.pop_back();
  }
  return batch;
}

// values[i] = f(values[i], y[i])
template <class F>
void transform(const double* y, double* values, Index count, int threads, F f) {
  constexpr Index kRun = 1 << 15;
  parallel_for(divide_up(count, kRun), count > kRun ? threads : 1, [&](Index run, int) {
    const Index end = std::min(count, (run + 1) * kRun);
    Index i = run * kRun;
    for (; i + kLanes <= end; i += kLanes) store(values + i, f(load(values + i), load(y + i)));
    for (; i < end; ++i) values[i] = f(splat(values[i]), splat(y[i]))[0];
  });
}

LINFAST_INLINE Vec mean_at(Family family, Vec eta) {
  if (family != Family::binomial) return exp(eta);
  const Vec odds = exp(-magnitude(eta));
  return (eta > 0.0 ? splat(1) : odds) / (1.0 + odds);
}

}  // namespace

void GlmTotals::operator+=(const GlmTotals& other) {
  deviance += other.deviance;
  pearson += other.pearson;
  score += other.score;
  information += other.information;
  worst_miss = std::max(worst_miss, other.worst_miss);
  null_deviance += other.null_deviance;
  null_worst_miss = std::max(null_worst_miss, other.null_worst_miss);
  inverse_least_weight = std::max(inverse_least_weight, other.inverse_least_weight);
  saturated_loglik += other.saturated_loglik;
}

GlmForm::GlmForm(Family family, const LinearModel& model, const Batch& batch)
    : family_(family),
      has_offset_(batch.targets == 2),
      predictors_(without_targets(batch)),
      form_(model, 0, predictors_),
      shift_(form_.shift) {
  shift_.resize(batch.columns());
}

void GlmForm::predict(const Tile& tile, double* out) const {
  form_.apply(tile, out);
  const double* offset = tile.column(tile.data_columns() - 1);
  for (Index i = 0, rows = tile.padded_rows(); i < rows; i += kLanes) {
    const Vec eta = has_offset_ ? load(out + i) + load(offset + i) : load(out + i);
    store(out + i, keep(load(tile.scale() + i) != 0.0, eta));
  }
}

GlmTotals GlmForm::linearise(Tile& tile, Working working) const {
  const Index rows = tile.padded_rows(), target = tile.data_columns() - 1 - has_offset_;
  double *eta = tile.scratch(0), *ys = tile.column(target), *scales = tile.scale();
  predict(tile, eta);
  const GlmTotals totals = with_family(family_, [&]<Family F>() -> GlmTotals {
    Bits outside{};
    for (Index i = 0; i < rows; i += kLanes)
      outside |= reinterpret_cast<Bits>(is_outside<F>(outcome(ys + i, load(scales + i))));
    for (Index i = 0; any(outside); ++i)
      if (scales[i] != 0 && is_outside<F>(splat(ys[i]))[0]) throw OutsideFamily{tile.first_row + i};

    Vec deviance{}, pearson{}, score{}, information{}, miss{};
    for (Index i = 0; i < rows; i += kLanes) {
      const Vec scale = load(scales + i), weight = scale * scale;
      const Rows row = rows_at<F>(load(eta + i), outcome(ys + i, scale));
      const Vec size = magnitude(row.score);
      Vec curvature = larger(row.information + working.damping * size, kLeastInformation * size);
      curvature = keep(larger(curvature, size) >= working.cut, curvature);
      const Vec residual = keep(curvature > 0.0, row.score / curvature);
      store(ys + i, residual);
      store(scales + i, scale * square_root(curvature));
      deviance += weight * row.half_deviance;
      pearson += weight * row.score * (F == Family::gamma ? row.score : residual);
      score += weight * row.score;
      information += weight * row.information;
      miss = larger(keep(scale != 0.0, row.miss), miss);
    }
    return {2 * sum(deviance), sum(pearson), sum(score), sum(information), largest(miss)};
  });
  if (has_offset_) std::fill_n(tile.column(target + 1), rows, 0.0);
  for (Index j = target; j < tile.data_columns() && tile.has_residues; ++j)
    std::fill_n(tile.residue(j), rows, 0.0);
  tile.unit_scale = false;
  return totals;
}

void GlmForm::survey(const Tile& tile, double null_level, double dispersion,
                     GlmTotals& totals) const {
  const double* offset = tile.column(tile.data_columns() - 1);
  const double* ys = tile.column(tile.data_columns() - 1 - has_offset_);
  with_family(family_, [&]<Family F>() {
    Vec deviance{}, miss{}, loglik{}, least = splat(HUGE_VAL);
    for (Index i = 0, rows = tile.padded_rows(); i < rows; i += kLanes) {
      const Vec scale = load(tile.scale() + i), weight = scale * scale, y = outcome(ys + i, scale);
      const Vec eta = null_level + (has_offset_ ? load(offset + i) : Vec{});
      const Rows row = rows_at<F>(eta, y);
      deviance += keep(scale != 0.0, weight * row.half_deviance);
      miss = larger(keep(scale != 0.0, row.miss), miss);
      least = ((scale != 0.0) & (weight < least)) ? weight : least;
      loglik += keep(scale != 0.0, saturated_loglik<F>(y, weight, dispersion));
    }
    totals.null_deviance += 2 * sum(deviance);
    totals.null_worst_miss = largest(miss);
    totals.inverse_least_weight = largest(1.0 / least);
    totals.saturated_loglik += sum(loglik);
  });
}

void GlmForm::scores(const Tile& tile, double* out, double* leverage) const {
  const double* ys = tile.column(tile.data_columns() - 1 - has_offset_);
  predict(tile, out);
  with_family(family_, [&]<Family F>() {
    for (Index i = 0, rows = tile.padded_rows(); i < rows; i += kLanes) {
      const Rows row = rows_at<F>(load(out + i), outcome(ys + i, load(tile.scale() + i)));
      store(out + i, row.score);
      if (leverage) store(leverage + i, load(leverage + i) * row.information);
    }
  });
}

void to_means(Family family, double* values, Index count, int threads) {
  transform(values, values, count, threads, [&](Vec eta, Vec) { return mean_at(family, eta); });
}

void to_residuals(Family family, Residual kind, const double* ys, double* values, Index count,
                  int threads) {
  with_family(family, [&]<Family F>() {
    transform(ys, values, count, threads, [&](Vec eta, Vec y) {
      if (kind == Residual::response) return y - mean_at(F, eta);
      const Rows row = rows_at<F>(eta, y);
      Vec residual = row.score;
      if (kind == Residual::deviance) {
        const Vec size = square_root(larger(2.0 * row.half_deviance, Vec{}));
        residual = row.score < 0.0 ? -size : size;
      } else if (F != Family::gamma) {
        residual = keep(row.score != 0.0, row.score / square_root(row.information));
      }
      const auto unknown = (eta != eta) | (y != y) | is_outside<F>(y);
      return unknown ? splat(std::nan("")) : residual;
    });
  });
}

}  // namespace linfast
