// Least squares and ridge by conjugate gradients or steepest descent, one target after another. The
// caller owns the loop over the data:
//
//   while (solver.needs_pass()) solver.advance(sum of project_rows(batch, solver.direction()));
#pragma once

#include "models/normal_equations.hpp"

namespace linfast {

struct IterativeOptions {
  bool conjugate;
  double tolerance;  // of the gradient; its root is that of the slopes
  std::int64_t max_steps;
};

enum class Ending {
  converged,
  ill_conditioned,  // rounding leaves the slopes less certain than the tolerance asks
  exhausted,
};

struct IterativeResult {
  LinearModel model;
  std::vector<double> residual_squares, total_squares;  // for each target
  std::vector<Index> constant;                          // columns
  bool underdetermined;

  // The worst among the targets.
  std::int64_t steps = 0;
  Ending ending = Ending::converged;
  double shortfall = 0;  // the gradient's length as a share of its first, if it did not converge
};

// Lengths are taken with each column scaled to a norm of one, so they are all in the units of y.
//
// The slopes' error is at most the gradient's length over the least eigenvalue. A penalty bounds
// that eigenvalue. The steps do not: they show a small one only once the gradient has shrunk to
// its share. So without such a bound, the gradient is driven far below the tolerance.
class IterativeSolver {
 public:
  IterativeSolver(NormalEquations equations, const IterativeOptions& options);

  bool needs_pass() const { return stage_ != Stage::done; }
  Direction direction() const;
  void advance(const Projection& sums);

  const IterativeResult& result() const { return result_; }

 private:
  // Steps update the gradient, which drifts from the true one. So they come in rounds, between
  // checks in which the rows have the last word.
  enum class Stage { survey, check, step, done };

  // The descent for one target.
  struct Run {
    std::vector<double> slopes, gradient, direction;
    double rss = 0, residual = 0;  // at the last check; `residual` is the root of the objective
    double first_length = 0;       // of the gradient
    double size = 0;               // of the gradient that gave the direction, squared
    double flattest = 1;           // the least curvature along any direction so far
    std::int64_t steps = 0;

    int rounds = 0;
    std::vector<double> checked;  // the slopes at the last check
    double gained = 0;            // off the objective since then
    double rounding = 0;          // of the gradient there
  };

  void prepare();
  void begin_target();
  void check(const Projection& sums);
  void step(const Projection& sums);
  void choose_direction(bool afresh);
  void conclude(double gradient_length, bool perfect);
  void end_target(Ending ending);

  Index target() const { return std::ssize(solved_); }
  double gradient_length() const;
  double length(const std::vector<double>& slopes) const;
  double allowed_error() const;
  double goal() const;
  double negligible_residual() const;
  double scale() const;

  NormalEquations equations_;
  IterativeOptions options_;
  Stage stage_ = Stage::survey;
  std::vector<double> diagonal_, scaling_;
  double least_eigenvalue_ = 1;  // a lower bound
  Run run_;
  std::vector<std::vector<double>> solved_;
  IterativeResult result_{};
};

}  // namespace linfast
