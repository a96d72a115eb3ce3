// Fits a generalised linear model by Newton's method. The caller owns the loop over the data:
//
//   while (glm.needs_pass()) {
//     GlmPass pass{glm.plan()};
//     for (batch : data) pass.add(batch, threads);
//     glm.advance(pass);
//   }
#pragma once

#include "models/glm_pass.hpp"
#include "models/least_squares.hpp"

namespace linfast {

struct GlmOptions {
  Family family;
  bool intercept, has_offset;
  double alpha;  // the objective is the deviance plus alpha times the squared slopes
  Collinear collinear;
  bool observed_information;  // for the covariance, in place of the expected
  int max_iterations, threads;
};

struct GlmResult {
  LinearModel model;
  // The covariance is in units of the dispersion, about the model's centre. `entangled` tells of
  // dependent columns, and `undetermined` also of separated ones.
  LeastSquares::Inverse inverse;
  std::vector<bool> separated;  // for each predictor, and then the intercept
  Index rank;
  double deviance, null_deviance, pearson, dispersion, loglik;
  int iterations;
  bool converged;
};

class Glm {
 public:
  // `data` holds the model's columns and y, under the rows' own weights.
  Glm(const Moments& data, const GlmOptions& options);

  bool needs_pass() const { return stage_ != Stage::done; }
  const GlmPlan& plan() const { return pass_; }
  void advance(const GlmPass& pass);

  GlmResult result() const;

 private:
  enum class Stage { null_model, newton, probe, closing, done };

  // A change of the slopes, and of the linear predictor at the model's centre.
  struct Step {
    Vector slopes;
    Extended level = 0.0;
  };

  // The quadratic model of the objective that a pass gave.
  struct Local {
    Moments moments;
    LeastSquares solved;
    Step step;
    double decrement;  // what the step should take off the objective
  };

  void advance_null_model();
  void start_newton();
  void advance_newton();
  void advance_probe();
  void finish();

  void begin_pass(Stage stage);
  void shorten_step(double factor);
  bool repeats_precisely(Moments& moments);
  Local solve(Moments moments) const;
  LinearModel trial() const;
  double objective(const GlmPass& pass) const;
  double step_size() const;
  double dispersion() const;
  double mean_weight() const { return data_.weight.hi / static_cast<double>(data_.counts.rows); }

  GlmOptions options_;
  Moments data_;
  LeastSquares plain_fit_;  // of y on the columns
  LeastSquares reference_;  // the fit that has shown the highest rank
  double mean_;             // of y
  double rarity_;           // the order of a typical row's information, but at most one

  Stage stage_ = Stage::newton;
  GlmPass pass_;
  Precision precision_ = Precision::plain;

  double null_level_ = 0, null_low_, null_high_, null_reach_ = 4;
  std::optional<GlmTotals> survey_;

  // The last point that was accepted, what is known there, and the step that is on trial.
  LinearModel model_;
  GlmTotals totals_;
  double objective_ = 0;
  std::optional<Local> local_;
  Step step_;

  double damping_ = 0;
  int iterations_ = 0, retries_ = 0, flat_steps_ = 0;
  bool converged_ = false;
  std::vector<bool> separated_;
};

}  // namespace linfast
