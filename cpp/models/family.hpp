// What a generalised linear model computes for each row, a vector of rows at a time.
#pragma once

#include <optional>

#include "models/linear_model.hpp"

namespace linfast {

// The binomial family has the logit link. The others have the log link.
enum class Family { binomial, poisson, gamma };

// Thrown for the first present row whose y the family cannot produce.
struct OutsideFamily {
  Index row;
};

// Weighted sums over rows.
struct GlmTotals {
  double deviance = 0, pearson = 0;
  double score = 0, information = 0;  // the derivatives of the log-likelihood in the intercept
  double worst_miss = 0;              // not a sum: how far a linear predictor is from suiting its y
  double null_deviance = 0, null_worst_miss = 0, saturated_loglik = 0;  // from a survey
  double inverse_least_weight = 0;                                      // likewise

  void operator+=(const GlmTotals& other);
};

// How rows enter the least-squares problem of a Newton step.
struct Working {
  double damping = 0;  // adds this times |score| to each weight, which bounds the step
  double cut = 0;      // leaves out rows that fit an end of the family's range more closely
};

// A model of one target as a function of the tiles of a batch. The batch's targets are y and
// perhaps an offset, each a block of its own. The batch must outlive the form.
class GlmForm {
 public:
  GlmForm(Family family, const LinearModel& model, const Batch& batch);
  GlmForm(const GlmForm&) = delete;

  const std::vector<double>& shift() const { return shift_; }  // to read the tiles with

  // Makes the tile one of weighted least squares: the scales take in the observed information, and
  // y becomes the working residual. Throws OutsideFamily.
  GlmTotals linearise(Tile& tile, Working working) const;

  // Adds the deviance of the model that is `null_level` plus the offset, and the log-likelihood of
  // the model that fits every row. Call it before `linearise`.
  void survey(const Tile& tile, double null_level, double dispersion, GlmTotals& totals) const;

  // Writes each row's score at weight one, and multiplies `leverage`, if any, by its information.
  void scores(const Tile& tile, double* out, double* leverage) const;

 private:
  void predict(const Tile& tile, double* out) const;

  Family family_;
  bool has_offset_;
  Batch predictors_;
  LinearForm form_;
  std::vector<double> shift_;
};

enum class Residual { response, pearson, deviance };

// These overwrite linear predictors, with means or with residuals at weight one. NaN stays NaN.
void to_means(Family family, double* values, Index count, int threads);
void to_residuals(Family family, Residual kind, const double* y, double* values, Index count,
                  int threads);

}  // namespace linfast
