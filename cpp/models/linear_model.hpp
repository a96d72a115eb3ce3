// A fitted linear function of the predictors, and the passes that evaluate it.
#pragma once

#include "linalg/matrix.hpp"
#include "moments/batch.hpp"

namespace linfast {

// For target t: levels[t] + the sum of slopes[t][j] * (x[j] - centre[j]). Centring keeps the digits
// of predictors that lie far from zero.
struct LinearModel {
  std::vector<double> centre;
  std::vector<Vector> slopes;
  Vector levels;
  Precision precision = Precision::plain;  // extended if the terms may cancel

  Index predictors() const { return std::ssize(centre); }
  Index targets() const { return std::ssize(levels); }
  Extended intercept(Index target) const;
};

class Tile;

// A model's prediction of one target, or its residual if the batch has targets, as a function of
// the columns of the batch's tiles.
struct LinearForm {
  LinearForm(const LinearModel& model, Index target, const Batch& batch);

  // The tile was read with `shift`. `out` has room for its padded rows.
  void apply(const Tile& tile, double* out) const;

  std::vector<double> shift;  // the same for every target
  Vector coefficients;
  Extended constant;
  Precision precision;

 private:
  const Batch& batch_;
  Vector level_coefficients_;
};

// Writes a row of `targets` values for each row of the batch: the predictions if the batch has no
// targets, else the residuals. A row with a missing value gets NaN.
void evaluate(const LinearModel& model, const Batch& batch, int threads, double* out);

}  // namespace linfast
