#include "models/glm.hpp"

#include <limits>
#include <stdexcept>

namespace linfast {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The last step moves the linear predictor by less than this, in root mean square. The error after
// it is about the square of that, and the information before it keeps seven digits.
constexpr double kStepTolerance = 3e-8;

// The step before it changed no column's information by more than this share. That speaks for the
// rare levels, which a mean over all rows does not see.
constexpr double kInformationTolerance = 3e-4;

// In units of a typical row: the gain below which the objective is flat, the misfit below which a
// row is then taken as perfectly predicted, and the gain that the other rows may still offer.
constexpr double kFlatGain = 1e-10, kPerfectFit = 1e-8, kSettledGain = 1e-3;

// With this least eigenvalue, plain sums leave the inverse ten digits.
constexpr double kLeastEigenvalue = 1e-5;

constexpr double kMostDamping = 0.25;
constexpr int kMostHalvings = 60, kMostNullPasses = 100, kStepsBetweenProbes = 8;

double variance_at(Family family, double mean) {
  return family == Family::binomial ? mean * (1 - mean) : mean;
}

double diagonal(const Moments& moments, Index j) { return moments.centred->at(j, j).hi; }

// Plain sums err in proportion to the squares about the origin, not to the centred ones.
bool plain_sums_suffice(Moments& moments, int threads) {
  double excess = 1;
  for (Index j = 0; j < moments.predictors; ++j) {
    const double removed = moments.weight.hi * moments.offset[j].hi * moments.offset[j].hi;
    if (removed > excess * diagonal(moments, j)) excess = removed / std::abs(diagonal(moments, j));
  }
  if (moments.predictors == 0) return true;
  moments.cholesky = std::make_shared<PlainCholesky>(*moments.centred, moments.predictors, threads);
  return moments.cholesky->smallest_eigenvalue() >= kLeastEigenvalue * excess;
}

double information_change(const Moments& before, const Moments& after) {
  double change = std::abs(after.weight.hi / before.weight.hi - 1);
  for (Index j = 0; j < before.predictors; ++j)
    if (diagonal(before, j) > before.noise(j))
      change = std::max(change, std::abs(diagonal(after, j) / diagonal(before, j) - 1));
  return change;
}

void move_centre(LinearModel& model, const std::vector<double>& centre) {
  for (Index j = 0; j < model.predictors(); ++j)
    model.levels[0] += model.slopes[0][j] * Extended::sum(centre[j], -model.centre[j]);
  model.centre = centre;
}

}  // namespace

Glm::Glm(const Moments& data, const GlmOptions& options)
    : options_(options),
      data_(data),
      plain_fit_(data, options.intercept, {Solver::cholesky, options.collinear, options.threads}),
      reference_(plain_fit_),
      mean_(data.mean(data.predictors).hi),
      rarity_(std::min(variance_at(options.family, mean_), 1.0)),
      pass_{{options.family, {}, {}}},
      null_low_(-kInfinity),
      null_high_(kInfinity),
      separated_(data.predictors + 1) {
  const Index p = data.predictors;
  // The origin is near the median, which one extreme row does not drag away as it does the mean.
  model_ = {options.intercept ? data.origin : std::vector<double>(), {Vector(p, 0.0)}, {0.0}};
  model_.centre.resize(p);
  step_.slopes.assign(p, 0.0);
  if (options.family == Family::gamma || rarity_ <= 0) rarity_ = 1;
  if (!plain_sums_suffice(data_, options.threads)) precision_ = Precision::extended;

  const double link = std::log(options.family == Family::binomial ? mean_ / (1 - mean_) : mean_);
  if (options.intercept && std::isfinite(link)) null_level_ = link;
  model_.levels[0] = null_level_;
  options.intercept&& options.has_offset ? begin_pass(Stage::null_model) : start_newton();
}

void Glm::begin_pass(Stage stage) {
  stage_ = stage;
  pass_ = {{options_.family, trial(), {}}};
  if (stage == Stage::newton || stage == Stage::probe) pass_.precision = precision_;
  if (stage == Stage::newton) pass_.working.damping = damping_;
  if (stage == Stage::probe) pass_.working.cut = kPerfectFit * rarity_;
  pass_.surveys = stage == Stage::closing || (stage == Stage::newton && !survey_);
  pass_.null_level = null_level_;
  if (stage == Stage::closing) pass_.dispersion = dispersion();
}

void Glm::advance(const GlmPass& pass) {
  pass_ = pass;
  if (options_.intercept && variance_at(options_.family, mean_) <= 0)
    throw std::invalid_argument(std::string("y is ") + (mean_ > 0.5 ? "1" : "0") +
                                " in every row, so no finite model fits it best.");
  switch (stage_) {
    case Stage::null_model: return advance_null_model();
    case Stage::newton: return advance_newton();
    case Stage::probe: return advance_probe();
    default:
      survey_ = pass_.totals;
      totals_ = pass_.totals;
      stage_ = Stage::done;
  }
}

// Fits the intercept alone beside the offset. With a log link that has a closed form, unless the
// means are out of range. With the logit it takes Newton steps inside a bracket.
void Glm::advance_null_model() {
  const GlmTotals& at = pass_.totals;
  const bool logit = options_.family == Family::binomial;
  const double step = logit ? (at.score == 0 ? 0 : at.score / at.information)
                      : options_.family == Family::poisson
                          ? std::log(mean_ * data_.weight.hi / at.information)
                          : std::log(at.information / data_.weight.hi);
  (step > 0 ? null_low_ : null_high_) = null_level_;
  const double reach = (logit ? 1 : 64) * std::exchange(null_reach_, 2 * null_reach_);
  null_level_ += std::clamp(step, -reach, reach);
  const bool found = std::abs(step) < (logit ? 1e-6 : 100);
  if (!found && !(null_low_ < null_level_ && null_level_ < null_high_))
    null_level_ = (null_low_ + null_high_) / 2;
  model_.levels[0] = null_level_;
  found || ++retries_ == kMostNullPasses ? start_newton() : begin_pass(Stage::null_model);
}

// At the null model all rows have one variance, so the plain fit gives the first step for free. For
// the logit, the scale of discriminant analysis comes closer than Newton's.
void Glm::start_newton() {
  retries_ = 0;
  const double variance = variance_at(options_.family, mean_);
  if (options_.intercept && !options_.has_offset && variance > 0) {
    double factor = 1 / variance;
    if (options_.family == Family::binomial) {
      const double explained = plain_fit_.explained_squares()[0] / data_.weight.hi;
      factor = 1 / std::max(variance - explained, 0.1 * variance);
      step_.level = (mean_ - 0.5) * factor * explained / variance;
    }
    add_scaled(factor, plain_fit_.model().slopes[0], step_.slopes);
    for (Index j = 0; j < data_.predictors; ++j) step_.level -= step_.slopes[j] * data_.offset[j];
    const double penalty = options_.alpha * dot(step_.slopes, step_.slopes).hi;
    if (penalty > factor * plain_fit_.explained_squares()[0] / 10)
      step_ = {Vector(data_.predictors, 0.0)};
  }
  begin_pass(Stage::newton);
}

LinearModel Glm::trial() const {
  LinearModel model = model_;
  add_scaled(1.0, step_.slopes, model.slopes[0]);
  model.levels[0] += step_.level;
  double parts = 0;  // of the linear predictor, which may cancel
  for (Index j = 0; j < data_.predictors; ++j) {
    const double slope = model.slopes[0][j].hi, gap = data_.mean_less(j, model.centre[j]).hi;
    parts += slope * (slope * (diagonal(data_, j) / data_.weight.hi + gap * gap));
  }
  model.precision = parts > 1e6 ? Precision::extended : Precision::plain;
  return model;
}

double Glm::objective(const GlmPass& pass) const {
  const Vector& slopes = pass.model.slopes[0];
  return pass.totals.deviance + (options_.alpha > 0 ? options_.alpha * dot(slopes, slopes).hi : 0);
}

double Glm::step_size() const {
  Extended mean = step_.level;
  for (Index j = 0; j < data_.predictors; ++j)
    mean += step_.slopes[j] * data_.mean_less(j, model_.centre[j]);
  const Extended spread = dot(step_.slopes, multiply(*data_.centred, step_.slopes)) / data_.weight;
  return std::sqrt(std::abs(spread.hi) + mean.hi * mean.hi);
}

Glm::Local Glm::solve(Moments moments) const {
  const Index p = moments.predictors;
  if (options_.alpha > 0) {  // as one more row for each slope
    auto penalised = std::make_shared<Symmetric>(*moments.centred);
    for (Index j = 0; j < p; ++j) {
      const Extended slope = pass_.model.slopes[0][j];
      penalised->at(j, j) += options_.alpha;
      penalised->at(j, p) -= slope * options_.alpha;
      penalised->at(p, p) += slope * slope * options_.alpha;
    }
    moments.centred = std::move(penalised);
    moments.counts.rows += p;
    moments.cholesky.reset();
  }
  LeastSquares solved(moments, options_.intercept,
                      {Solver::cholesky, options_.collinear, options_.threads});
  LinearModel change = solved.model();
  move_centre(change, model_.centre);
  const double mean = options_.intercept ? moments.mean(p).hi : 0;
  const double decrement = solved.explained_squares()[0] + moments.weight.hi * mean * mean;
  return {std::move(moments), std::move(solved), {change.slopes[0], change.levels[0]}, decrement};
}

bool Glm::repeats_precisely(Moments& moments) {
  if (precision_ == Precision::extended || plain_sums_suffice(moments, options_.threads))
    return false;
  precision_ = Precision::extended;
  begin_pass(stage_);
  return true;
}

void Glm::shorten_step(double factor) {
  if (++retries_ > kMostHalvings) {
    if (!local_)
      throw std::invalid_argument(
          "The model cannot be evaluated at its start. Check that the offset is on the scale of the"
          " link, and rescale y if it is extreme.");
    factor = 0;
  }
  for (Extended& slope : step_.slopes) slope *= factor;
  step_.level *= factor;
  factor == 0 ? finish() : begin_pass(Stage::newton);
}

void Glm::advance_newton() {
  if (!survey_) {
    survey_ = pass_.totals;
    objective_ = survey_->null_deviance;
    totals_.worst_miss = survey_->null_worst_miss + 8;  // leaves the first step more room
  }
  // A gain over all rows can hide that a few were thrown far out, where they have no information to
  // find their way back with. So their misses are bounded too, and the next steps are then damped.
  const double miss = pass_.totals.worst_miss, room = totals_.worst_miss + 5;
  const bool thrown = miss - totals_.worst_miss > room;
  const double noise = 1e-11 * std::abs(objective_) +
                       1e-13 * (local_ ? totals_.information : mean_ * data_.weight.hi);
  const double reached = objective(pass_);
  std::optional<Moments> moments;
  if (!thrown && std::isfinite(reached) && reached <= objective_ + noise) moments = pass_.moments();
  if (!moments) {
    if (thrown) damping_ = kMostDamping;
    return shorten_step(thrown ? std::clamp(0.5 * room / miss, 1e-30, 0.5) : 0.5);
  }
  if (repeats_precisely(*moments)) return;

  Local local = solve(std::move(*moments));
  const double change = local_ ? information_change(local_->moments, local.moments) : kInfinity;
  if (local.solved.rank() > reference_.rank()) reference_ = local.solved;
  model_ = pass_.model;
  totals_ = pass_.totals;
  objective_ = reached;
  step_ = local.step;
  local_ = std::move(local);
  ++iterations_;

  const bool exact = damping_ == 0;
  if (std::exchange(retries_, 0) == 0) damping_ = damping_ > kMostDamping / 10 ? damping_ / 4 : 0;
  const bool settled = exact && change < kInformationTolerance && step_size() < kStepTolerance;
  converged_ = settled && local_->solved.rank() == reference_.rank();
  // A light row adds little to the gain, but it too must be past the cut if it is separated.
  const double row = rarity_ * std::max(1 / survey_->inverse_least_weight, 1e-12 * mean_weight());
  const bool flat = settled || (exact && local_->decrement < kFlatGain * row);
  flat_steps_ = flat ? flat_steps_ + 1 : 0;

  if (converged_) return finish();
  if (flat_steps_ % kStepsBetweenProbes == 2) return begin_pass(Stage::probe);
  iterations_ < options_.max_iterations ? begin_pass(Stage::newton) : finish();
}

// The objective is flat, yet the linear predictor still moves: some rows are all but perfectly
// predicted. The coefficients that the other rows leave open are the separated ones. If there are
// none, those rows merely have extreme predictors.
void Glm::advance_probe() {
  const Index p = data_.predictors;
  std::optional<Moments> moments = pass_.moments();
  if (!moments) {
    converged_ = true;
    if (options_.alpha == 0) separated_.assign(p + 1, true);
    separated_[p] = separated_[p] && options_.intercept;
    return finish();
  }
  if (repeats_precisely(*moments)) return;
  const Local rest = solve(std::move(*moments));
  converged_ = rest.decrement < kSettledGain * mean_weight();
  if (!converged_ && iterations_ < options_.max_iterations) return begin_pass(Stage::newton);

  if (rest.solved.rank() < reference_.rank()) {
    const std::vector<bool> open = rest.solved.inverse(options_.threads).entangled;
    const std::vector<bool> dependent = reference_.inverse(options_.threads).entangled;
    for (Index j = 0; j <= p; ++j) {
      const bool vanished = j < p && diagonal(rest.moments, j) <= rest.moments.noise(j) &&
                            diagonal(data_, j) > data_.noise(j);
      separated_[j] = open[j] && (!dependent[j] || vanished);
    }
    if (std::ranges::count(separated_, true) == 0) separated_ = open;
  }
  finish();
}

// The gamma likelihood depends on the dispersion in a way that takes the rows once more.
void Glm::finish() {
  if (!converged_) step_ = {Vector(data_.predictors, 0.0)};  // it has not been tried
  options_.family == Family::gamma ? begin_pass(Stage::closing) : void(stage_ = Stage::done);
}

double Glm::dispersion() const {
  if (options_.family != Family::gamma) return 1;
  const auto freedom = static_cast<double>(data_.counts.rows - reference_.rank());
  return freedom > 0 ? totals_.pearson / freedom : std::nan("");
}

GlmResult Glm::result() const {
  if (needs_pass()) throw std::logic_error("the fit is not finished");
  // The gamma family's expected information is that of the plain fit.
  const bool plain = options_.family == Family::gamma && !options_.observed_information;
  LeastSquares::Inverse inverse = (plain ? plain_fit_ : local_->solved).inverse(options_.threads);
  inverse.entangled = reference_.has_full_rank() ? std::vector<bool>(separated_.size())
                                                 : reference_.inverse(options_.threads).entangled;
  for (std::size_t j = 0; j < separated_.size(); ++j)
    if (separated_[j] || options_.alpha > 0) inverse.undetermined[j] = true;
  LinearModel model = trial();
  move_centre(model, inverse.covariance.centre);

  const double deviance = std::max(totals_.deviance, 0.0);
  return {.model = std::move(model),
          .inverse = std::move(inverse),
          .separated = separated_,
          .rank = reference_.rank(),
          .deviance = deviance,
          .null_deviance = std::max(survey_->null_deviance, 0.0),
          .pearson = totals_.pearson,
          .dispersion = dispersion(),
          .loglik = survey_->saturated_loglik - deviance / (2 * dispersion()),
          .iterations = iterations_,
          .converged = converged_};
}

}  // namespace linfast
