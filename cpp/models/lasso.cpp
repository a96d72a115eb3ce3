#include "models/lasso.hpp"

#include "runtime/parallel.hpp"

namespace linfast {
namespace {

// Added to the factor's diagonal, as a share of it. Where the active columns depend on each other,
// the step is then long, and ends where one of them reaches zero.
constexpr double kDamping = 1e-13;

constexpr double kRounding = 0x1p-50;

}  // namespace

Lasso::Lasso(const Square& products, Index predictors, Index target)
    : products_(products),
      size_(predictors),
      target_(target),
      norms_(predictors),
      slopes_(predictors),
      correlations_(products.row(target), products.row(target) + predictors) {
  for (Index j = 0; j < size_; ++j) norms_[j] = std::sqrt(products.row(j)[j]);
}

Lasso::Outcome Lasso::solve(double l1, double l2, double tolerance, Index max_sweeps) {
  // A new l2 needs a new factor, which waits until the sweeps have cost as much as it would.
  Index patience = 0;
  if (l2 != l2_) {
    patience = (size_ - std::ranges::count(slopes_, 0.0)) / 16;
    factor_.clear();
    active_.clear();
  }
  l1_ = l1;
  l2_ = l2;
  for (Index sweeps = 1;; ++sweeps) {
    check_interrupt();
    if (sweeps == 1 && !active_.empty()) newton_step();  // or the sweep lets in too many columns
    sweep();
    if (sweeps > patience) newton_step();
    const double gap = duality_gap();
    if (gap <= tolerance || sweeps >= max_sweeps) return {sweeps, gap};
  }
}

void Lasso::sweep() {
  for (Index j = 0; j < size_; ++j) {
    if (norms_[j] == 0) continue;
    const double* row = products_.row(j);
    const double pull = correlations_[j] + row[j] * slopes_[j];
    const double excess = std::abs(pull) - l1_;
    const double slope =
        excess > kRounding * l1_ ? std::copysign(excess, pull) / (row[j] + l2_) : 0;
    if (slope != slopes_[j]) add_scaled(slopes_[j] - slope, row, correlations_.data(), size_);
    slopes_[j] = slope;
  }
}

// Heads for the minimum with the present signs. A slope that reaches zero on the way is left there.
void Lasso::newton_step() {
  std::vector<bool> factored(size_);
  for (Index a = std::ssize(active_); a-- > 0;) {
    factored[active_[a]] = slopes_[active_[a]] != 0;
    if (slopes_[active_[a]] == 0) remove(a);
  }
  for (Index j = 0; j < size_; ++j)
    if (slopes_[j] != 0 && !factored[j]) append(j);

  std::vector<double> descent, step;
  for (const Index j : active_)
    descent.push_back(correlations_[j] - l2_ * slopes_[j] - std::copysign(l1_, slopes_[j]));
  const std::vector<double> before = slopes_;
  while (!active_.empty()) {
    step = descent;
    substitute_forward(step.data());
    for (Index a = std::ssize(active_); a-- > 0;) {
      step[a] /= factor_[a][a];
      add_scaled(-step[a], factor_[a].data(), step.data(), a);
    }
    double length = 1;
    Index blocking = -1;
    for (Index a = 0; a < std::ssize(active_); ++a) {
      const double slope = slopes_[active_[a]];
      if (std::signbit(slope) == std::signbit(step[a]) ||
          std::abs(step[a]) * length <= std::abs(slope))
        continue;
      length = -slope / step[a];
      blocking = a;
    }
    for (Index a = 0; a < std::ssize(active_); ++a) {
      slopes_[active_[a]] += length * step[a];
      descent[a] *= 1 - length;
    }
    if (blocking < 0) break;
    slopes_[active_[blocking]] = 0;
    descent.erase(descent.begin() + blocking);
    remove(blocking);
  }
  for (Index j = 0; j < size_; ++j)
    if (slopes_[j] != before[j])
      add_scaled(before[j] - slopes_[j], products_.row(j), correlations_.data(), size_);
}

// The dual point is the residual, shrunk until it is feasible. The correlations are computed
// afresh, and each is given the benefit of its rounding error.
double Lasso::duality_gap() {
  const double* with_target = products_.row(target_);
  const double total = with_target[target_];
  if (!(total > 0)) return 0;
  std::copy_n(with_target, size_, correlations_.data());
  double reach = std::sqrt(total);
  for (Index j = 0; j < size_; ++j) {
    if (slopes_[j] == 0) continue;
    add_scaled(-slopes_[j], products_.row(j), correlations_.data(), size_);
    reach += std::abs(slopes_[j]) * norms_[j];
  }
  double largest = l1_, residual = total, absolute = 0, aligned = 0;
  for (Index j = 0; j < size_; ++j) {
    const double pull = correlations_[j] - l2_ * slopes_[j];
    const double doubt = kRounding * (norms_[j] * reach + l1_);
    largest = std::max(largest, std::abs(pull) - doubt);
    residual -= slopes_[j] * (with_target[j] + pull);
    absolute += std::abs(slopes_[j]);
    aligned += slopes_[j] * pull + std::abs(slopes_[j]) * doubt;
  }
  const double shrink = l1_ / largest;
  const double gap =
      (1 - shrink) * (1 - shrink) * std::max(residual, 0.0) / 2 + l1_ * absolute - shrink * aligned;
  return std::max(gap, 0.0) / total;
}

void Lasso::substitute_forward(double* x) const {
  for (Index a = 0; a < std::ssize(active_); ++a)
    x[a] = (x[a] - dot(factor_[a].data(), x, a)) / factor_[a][a];
}

void Lasso::append(Index column) {
  check_interrupt();
  const Index count = std::ssize(active_);
  const double* products = products_.row(column);
  std::vector<double> row(count + 1);
  for (Index a = 0; a < count; ++a) row[a] = products[active_[a]];
  substitute_forward(row.data());
  const double pivot = products[column] + l2_ - dot(row.data(), row.data(), count);
  row[count] = std::sqrt(std::abs(pivot) + kDamping * products[column]);
  factor_.push_back(std::move(row));
  active_.push_back(column);
}

// The later rows then reach one place past the diagonal, and rotations fold that back.
void Lasso::remove(Index place) {
  factor_.erase(factor_.begin() + place);
  active_.erase(active_.begin() + place);
  for (Index a = place; a < std::ssize(active_); ++a) {
    const double x = factor_[a][a], y = factor_[a][a + 1], length = std::sqrt(x * x + y * y);
    const double cosine = x / length, sine = y / length;
    for (Index b = a; b < std::ssize(active_); ++b) {
      double* pair = factor_[b].data() + a;
      const double first = cosine * pair[0] + sine * pair[1];
      pair[1] = cosine * pair[1] - sine * pair[0];
      pair[0] = first;
    }
    factor_[a].pop_back();
  }
}

}  // namespace linfast
