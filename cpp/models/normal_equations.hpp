// The normal equations as an operator that a pass over the rows applies. No matrix is formed.
#pragma once

#include "models/linear_model.hpp"
#include "moments/projection.hpp"

namespace linfast {

struct EquationOptions {
  // A pass has `dense` columns, of which the last `targets` are y, and then the terms' levels.
  Index dense, targets;
  std::vector<Index> columns;        // of a pass, for each of the model's
  std::vector<Index> partly_stored;  // the sparse columns that must not be shifted
  bool intercept;
  double alpha;
  bool standardize;  // the penalty
};

// Of the model's columns, centred if there is an intercept.
class NormalEquations {
 public:
  // `totals` is the projection on a constant one, unshifted. It holds at least one row.
  NormalEquations(const Projection& totals, EquationOptions options);

  // One more pass must measure the columns before anything below is used.
  Direction survey() const { return {shift_, std::vector<double>(shift_.size()), 1, true}; }
  void measure(const Projection& survey);

  // r = X slopes, less the target if there is one.
  Direction direction(const std::vector<double>& slopes, std::optional<Index> target) const;

  // X'W r, from the projection on such a direction.
  std::vector<double> products(const Projection& sums, bool with_target) const;

  LinearModel model(const std::vector<std::vector<double>>& slopes) const;

  Index size() const { return std::ssize(options_.columns); }
  Index targets() const { return options_.targets; }
  bool is_wider_than_long() const { return rows_ < size() + options_.intercept; }
  bool is_underdetermined() const { return options_.alpha == 0 && is_wider_than_long(); }

  // The norm of what the shift takes from a target, which its stored values' rounding follows.
  double offset(Index target) const { return std::sqrt(weight_) * std::abs(shift_[y(target)]); }

  std::vector<double> total_squares;  // for each target
  std::vector<double> squares;        // for each column; zero if it is constant
  std::vector<double> penalty;
  std::vector<double> inverse_diagonal;  // zero for a column that gets no slope

 private:
  Index y(Index target) const { return options_.dense - options_.targets + target; }

  EquationOptions options_;
  std::int64_t rows_;
  double weight_;

  // The means are a shift, which a pass subtracts, and the rest, which is allowed for here.
  std::vector<double> shift_, rest_;
  std::vector<bool> tiny_;  // the columns whose squares underflow
};

}  // namespace linfast
