// The sum of squares of a curve's residuals, and the passes that measure it and its derivatives.
#pragma once

#include <memory>
#include <optional>

#include "nonlinear/tangent.hpp"

namespace linfast::nonlinear {

class Problem {
 public:
  // On rows that make one batch. The curve and the rows must outlive this.
  Problem(Curve& curve, const Rows& rows);

  // `data` has the moments of all the rows that `pass` visits, and `sample` some of them.
  Problem(Curve& curve, Pass pass, const Moments& data, const Rows& sample);

  const Curve& curve() const { return curve_; }
  double n() const { return n_; }
  double y_norm() const { return y_norm_; }

  // The same problem on the sample alone.
  Problem& sampled() { return sampled_ ? *sampled_ : *this; }

  // The weighted sum of squared residuals. Infinite where the model is not finite.
  double loss(const Point& params);

  // The change in the loss that rounding may cause.
  double loss_noise(double loss) const;

  // Each of these is one pass, and gives nothing if the model or a derivative is not finite.
  // The steps of the differences are calibrated afresh, starting from those of `near`.
  std::optional<Tangent> tangent(const Point& params, const Tangent* near = nullptr) {
    return calibrated(params, near, curve_.has_jacobian);
  }
  std::optional<Tangent> numerical_tangent(const Tangent& at) {
    return calibrated(at.params, &at, false);
  }

  // Good enough to steer by: forward differences with the steps of `near`, while those still suit.
  std::optional<Tangent> rough_tangent(const Point& params, const Tangent& near);

 private:
  void each_batch(const Point& params,
                  const std::function<void(const Rows&, const double*)>& visit);
  const double* residuals(const Rows& rows, const double* values);
  Difference calibrate_step(const Point& params, Index j, double step);
  std::optional<Tangent> calibrated(const Point& params, const Tangent* near, bool analytic);
  std::optional<Tangent> sum(const Point& params, const std::vector<Difference>& differences,
                             const std::function<void(const Rows&, const double*)>& fill_columns);

  Curve& curve_;
  Stencil stencil_;
  Pass pass_;
  std::unique_ptr<Problem> sampled_;  // null if the rows make one batch
  double n_, y_norm_;

  // Room for a batch. If there is only one, `values_` stays valid for `evaluated_`.
  std::vector<double> values_, spare_, columns_;
  Point evaluated_;
};

}  // namespace linfast::nonlinear
