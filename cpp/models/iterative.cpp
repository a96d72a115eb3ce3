#include "models/iterative.hpp"

#include <cmath>
#include <stdexcept>

#include "linalg/dense.hpp"

namespace linfast {
namespace {

constexpr int kMostRounds = 8;  // slopes that still move after so many are lost in rounding

// The sum of weights * values^2.
double weighed_squares(const std::vector<double>& weights, const std::vector<double>& values) {
  const Index size = std::ssize(values);
  Vec totals{};
  Index j = 0;
  for (; j + kLanes <= size; j += kLanes)
    totals += load(&weights[j]) * load(&values[j]) * load(&values[j]);
  double total = sum(totals);
  for (; j < size; ++j) total += weights[j] * values[j] * values[j];
  return total;
}

}  // namespace

IterativeSolver::IterativeSolver(NormalEquations equations, const IterativeOptions& options)
    : equations_(std::move(equations)), options_(options) {}

Direction IterativeSolver::direction() const {
  switch (stage_) {
    case Stage::survey: return equations_.survey();
    case Stage::check: return equations_.direction(run_.slopes, target());
    case Stage::step: return equations_.direction(run_.direction, {});
    default: throw std::logic_error("the solver has finished");
  }
}

void IterativeSolver::advance(const Projection& sums) {
  if (stage_ == Stage::check) return check(sums);
  if (stage_ == Stage::step) return step(sums);
  if (stage_ == Stage::done) throw std::logic_error("the solver has finished");
  equations_.measure(sums);
  prepare();
  begin_target();
}

void IterativeSolver::prepare() {
  scaling_ = equations_.inverse_diagonal;
  for (Index j = 0; j < equations_.size(); ++j) {
    diagonal_.push_back(scaling_[j] > 0 ? 1 / scaling_[j] : 0);
    if (scaling_[j] > 0)
      least_eigenvalue_ = std::min(least_eigenvalue_, equations_.penalty[j] * scaling_[j]);
    if (equations_.squares[j] == 0) result_.constant.push_back(j);
  }
  result_.total_squares = equations_.total_squares;
  result_.underdetermined = equations_.is_underdetermined();
  if (!equations_.is_wider_than_long()) return;
  // Scaled by the penalty alone, steps stay among the directions that the rows span. In the others
  // only the penalty curves, so an error there would linger, or without one change what is
  // shortest.
  const double common = std::ranges::max(scaling_), largest = std::ranges::max(equations_.penalty);
  for (Index j = 0; j < equations_.size(); ++j)
    if (scaling_[j] > 0)
      scaling_[j] = equations_.penalty[j] > 0 ? common * (largest / equations_.penalty[j]) : common;
}

void IterativeSolver::begin_target() {
  run_ = {};
  run_.slopes.resize(equations_.size());
  run_.direction.resize(equations_.size());
  stage_ = Stage::check;
}

double IterativeSolver::gradient_length() const {
  return std::sqrt(weighed_squares(equations_.inverse_diagonal, run_.gradient));
}

double IterativeSolver::length(const std::vector<double>& slopes) const {
  return std::sqrt(weighed_squares(diagonal_, slopes));
}

double IterativeSolver::scale() const {
  return std::max(length(run_.slopes), std::sqrt(equations_.total_squares[target()]));
}

double IterativeSolver::allowed_error() const {
  return std::sqrt(std::max(options_.tolerance, 0x1p-52)) * scale();
}

// A fit this close is perfect: no direction can hide anything in it.
double IterativeSolver::negligible_residual() const {
  return std::max(std::pow(options_.tolerance, 1.5), 0x1p-46) * scale() +
         0x1p-51 * equations_.offset(target());
}

// The length of gradient at which a round ends.
double IterativeSolver::goal() const {
  const double tolerance = options_.tolerance, error = allowed_error();
  const double proven = least_eigenvalue_ * error;
  const double searched =
      std::min(run_.flattest * error, tolerance * std::sqrt(tolerance) * run_.residual);
  return std::max(run_.rounding,
                  std::min(tolerance * run_.first_length, std::max(proven, searched)));
}

void IterativeSolver::check(const Projection& sums) {
  const bool first = run_.rounds == 0;
  const double reached = first ? 0 : gradient_length(), last_goal = first ? 0 : goal();
  const double total = equations_.total_squares[target()];
  run_.gradient = equations_.products(sums, true);
  for (Index j = 0; j < equations_.size(); ++j)
    run_.gradient[j] += equations_.penalty[j] * run_.slopes[j];
  const double now = gradient_length();
  if (first) run_.first_length = now;
  run_.rss = first ? total : sums.squares;
  run_.residual = std::sqrt(sums.squares + weighed_squares(equations_.penalty, run_.slopes));
  // Below this, steps would follow the rounding of the sums along any exact dependence.
  run_.rounding = 0x1p-50 * ((8 + std::sqrt(double(equations_.size()))) * run_.residual + 64 * now);
  if (total == 0) return end_target(Ending::converged);

  const bool perfect = run_.residual <= negligible_residual();
  if (now <= goal() || (perfect && now <= options_.tolerance * run_.first_length))
    return conclude(now, perfect);

  // The slopes' own rounding keeps the true gradient up. Then a round must find nothing to mend.
  if (!first && reached <= last_goal && last_goal <= 2 * goal()) {
    add_scaled(-1.0, run_.slopes.data(), run_.checked.data(), equations_.size());
    if (length(run_.checked) <= allowed_error()) return conclude(reached, perfect);
  }
  if (run_.steps >= options_.max_steps) return end_target(Ending::exhausted);
  if (++run_.rounds > kMostRounds || !std::isfinite(now))
    return end_target(Ending::ill_conditioned);
  run_.checked = run_.slopes;
  run_.gained = 0;
  choose_direction(true);
}

void IterativeSolver::conclude(double gradient, bool perfect) {
  const double eigenvalue = std::max(least_eigenvalue_, run_.flattest);
  double error = std::max(gradient, 0x1p-52 * run_.residual) / eigenvalue;
  if (perfect) error = std::min(error, run_.residual / std::sqrt(eigenvalue));
  end_target(error <= allowed_error() ? Ending::converged : Ending::ill_conditioned);
}

void IterativeSolver::choose_direction(bool afresh) {
  const double size = weighed_squares(scaling_, run_.gradient);
  const double kept = options_.conjugate && !afresh ? size / run_.size : 0;
  for (Index j = 0, count = equations_.size(); j < count; ++j)
    run_.direction[j] = kept * run_.direction[j] - scaling_[j] * run_.gradient[j];
  run_.size = size;
  stage_ = Stage::step;
}

// To the minimum along the direction.
void IterativeSolver::step(const Projection& sums) {
  const std::vector<double> products = equations_.products(sums, false);
  const double curvature = sums.squares + weighed_squares(equations_.penalty, run_.direction);
  if (!(curvature > 0)) return end_target(Ending::ill_conditioned);
  run_.flattest = std::min(run_.flattest, curvature / weighed_squares(diagonal_, run_.direction));
  const double distance = run_.size / curvature;
  for (Index j = 0, count = equations_.size(); j < count; ++j) {
    run_.slopes[j] += distance * run_.direction[j];
    run_.gradient[j] += distance * (products[j] + equations_.penalty[j] * run_.direction[j]);
  }
  run_.gained += distance * run_.size;
  // The steps' gains tell what is left of the objective to a few digits only.
  const double left = run_.residual * run_.residual * (1 + 0x1p-30) - run_.gained;
  const double now = gradient_length();
  const bool perfect = now <= options_.tolerance * run_.first_length &&
                       4 * left <= std::pow(negligible_residual(), 2);
  if (++run_.steps < options_.max_steps && now > goal() && !perfect)
    choose_direction(false);
  else
    stage_ = Stage::check;
}

void IterativeSolver::end_target(Ending ending) {
  result_.residual_squares.push_back(run_.rss);
  result_.steps = std::max(result_.steps, run_.steps);
  result_.ending = std::max(result_.ending, ending);
  if (ending != Ending::converged)
    result_.shortfall = std::max(result_.shortfall, gradient_length() / run_.first_length);
  solved_.push_back(std::move(run_.slopes));
  if (target() < equations_.targets()) return begin_target();
  result_.model = equations_.model(solved_);
  stage_ = Stage::done;
}

}  // namespace linfast
