#include <cmath>

#include "nonlinear/descent.hpp"

namespace linfast::nonlinear {
namespace {

constexpr double kSameDigits = 1e-9;  // a relative step that is not worth another pass

// In standard errors: the longest step that may be taken without a look at where it leads, and the
// distance within which a step is all but sure to be accepted.
constexpr double kLongestUnseen = 1e-5, kNear = 30;

class Marquardt {
 public:
  Marquardt(Tangent start, Damping damping)
      : here_(std::move(start)),
        problem_(*here_.problem),
        scale_(here_.norms),
        damping_(damping.first),
        relative_(damping.relative) {}

  Descent run(Index most) {
    Index done = 0;
    for (; done < most; ++done) {
      if (here_.is_within(last_step()) || has_arrived(here_)) refine();
      if (has_arrived(here_) || finish() || !advance()) break;
    }
    refine();
    return {std::move(here_), done};
  }

 private:
  // At the present rate, a step from this distance ends within the aim.
  double last_step() const { return std::min(kLongestUnseen, kAim / rate_); }

  bool finish() {
    if (here_.age || here_.gain > square(last_step()) * here_.loss / problem_.n()) return false;
    const Point end = along(here_.params, 1, here_.step);
    if (end != problem_.curve().clip(end)) return false;
    here_.take_step();
    return true;
  }

  // Gives up rough tangents for good. Says whether this one was.
  bool refine() {
    if (!here_.age) return false;
    careful_ = true;
    if (auto better = problem_.tangent(here_.params, &here_)) here_ = std::move(*better);
    here_.age = 0;
    return true;
  }

  void rescale() {
    const auto size = [&](Index j) { return std::abs(here_.params[j]) + here_.unit(j); };
    double largest = 0;
    for (Index j = 0; j < here_.size(); ++j) largest = std::max(largest, here_.norms[j] * size(j));
    for (Index j = 0; j < here_.size(); ++j)
      scale_[j] = relative_ ? largest / size(j) : std::max(scale_[j], here_.norms[j]);
  }

  Point proposal() const {
    const Point damping = along(Point(here_.size()), std::sqrt(damping_), scale_);
    return problem_.curve().clip(along(here_.params, 1, here_.damped_step(damping)));
  }

  double length_to(const Point& params) const {
    double squares = 0;
    for (Index j = 0; j < here_.size(); ++j)
      squares += square(scale_[j] * (params[j] - here_.params[j]));
    return std::sqrt(squares);
  }

  // A step much like one that failed is not worth a call of the model.
  void shorten_to(double length) {
    while (damping_ <= 1e30 && length_to(proposal()) > length) damping_ *= 4;
  }

  std::optional<Tangent> look_at(const Point& params, double noise) {
    // In a single batch, the tangent reuses the values that the loss needs.
    const bool spare_pass = &problem_.sampled() != &problem_ && here_.is_within(kNear);
    if (!spare_pass && problem_.loss(params) > here_.loss + noise) return {};
    // The rate tends to improve, so a step may well be the last but one sooner than it suggests.
    if (careful_ || here_.is_within(20 * last_step() / rate_))
      return problem_.tangent(params, &here_);
    return problem_.rough_tangent(params, here_);
  }

  // `ratio` is the gain as a share of what was predicted.
  void accept(Tangent trial, double ratio) {
    const double factor = std::max(1 - std::pow(2 * ratio - 1, 3), ratio > 0.98 ? 0.1 : 1.0 / 3);
    damping_ = std::max(damping_ * factor, 1e-30);
    rate_ = trial.gain < here_.gain ? std::max(std::sqrt(trial.gain / here_.gain), 1e-3) : 1;
    here_ = std::move(trial);
  }

  // Raises the damping until a step is accepted. False if none is.
  bool advance() {
    rescale();
    const double noise = problem_.loss_noise(here_.loss), first_damping = damping_;
    for (double growth = 2;;) {
      const Point params = proposal();
      const bool stalled = damping_ > 1e30 || params == here_.params;
      std::optional<Tangent> trial = stalled ? std::nullopt : look_at(params, noise);
      if (trial && trial->loss < here_.loss - noise) {
        const double predicted = here_.predicted_gain(along(params, -1, here_.params));
        const double gained = here_.loss - trial->loss;
        accept(std::move(*trial), predicted > 0 ? std::min(gained / predicted, 1.0) : 0.5);
        return true;
      }
      // The loss no longer tells the points apart, but the gradient still does.
      const bool level = trial && trial->loss <= here_.loss + noise;
      if (level && trial->gain < 0.98 * here_.gain) {
        accept(std::move(*trial), 1);
        return true;
      }
      // The fault may lie with rough derivatives, and not with the length of the step.
      if ((stalled || level || growth > 256 || here_.is_within(1)) && refine()) {
        damping_ = first_damping, growth = 2;
        continue;
      }
      if (stalled || (level && growth > 8 && here_.is_within(kEnough))) return false;
      if (level && growth == 2 && damping_ > 1e-20 && !here_.is_within(kEnough)) {
        damping_ *= 1e-4;
      } else {
        damping_ *= growth, growth *= 2;
        if (!level) shorten_to(length_to(params) / 2);
      }
    }
  }

  Tangent here_;
  Problem& problem_;
  Point scale_;
  double damping_;
  bool relative_, careful_ = false;
  double rate_ = 1;  // by which the last step shortened the distance to the minimum
};

}  // namespace

bool has_arrived(const Tangent& tangent) {
  bool settled = true;
  for (Index j = 0; j < tangent.size(); ++j)
    settled &= std::abs(tangent.step[j]) <= kSameDigits * std::abs(tangent.params[j]);
  return tangent.is_within(kAim) || (settled && tangent.is_within(kEnough / 100));
}

Descent levenberg_marquardt(Tangent tangent, Index most, Damping damping) {
  return Marquardt(std::move(tangent), damping).run(most);
}

}  // namespace linfast::nonlinear
