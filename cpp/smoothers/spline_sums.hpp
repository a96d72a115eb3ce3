// The two passes of a smoothing spline: one places the knots, and one sums the rows between them.
#pragma once

#include <array>

#include "smoothers/smoother_rows.hpp"

namespace linfast {

// The values that go with the `size` least keys offered.
class LeastKeys {
 public:
  explicit LeastKeys(Index size, double bound = kInfinity) : size_(size), bound_(bound) {}

  void offer(double key, double value) {
    if (!(key < bound_)) return;
    entries_.emplace_back(key, value);
    if (std::ssize(entries_) >= 2 * size_) prune();
  }
  void merge(const LeastKeys& other);
  double bound() const { return bound_; }  // no larger key can be among the least
  std::vector<double> values() const;

 private:
  void prune();

  Index size_;
  double bound_;
  std::vector<std::pair<double, double>> entries_;
};

// The extremes of x and a sample of it, which depend on neither the threads nor the batches.
class KnotSurvey {
 public:
  static constexpr Index kSample = 16384, kExtremes = 64;

  void add(const Batch& batch, int threads);
  const RowCount& count() const { return count_; }

  // The distinct values seen, in order.
  std::vector<double> distinct() const;

  // All of those if there are at most `most`. Otherwise about so many, closer where rows are dense.
  std::vector<double> knots(Index most) const;

 private:
  struct Kept {
    LeastKeys sample{kSample}, lowest{kExtremes}, highest{kExtremes};
    Index present = 0, dropped = 0;
  };

  RowCount count_;
  Index rows_seen_ = 0;
  Kept kept_;
};

// For the rows above knot k - 1 and up to knot k, with t = (x - knot k) / (the interval's width).
struct IntervalSums {
  std::array<double, 7> powers{};   // of w t^j
  std::array<double, 4> targets{};  // of w y t^j
  double squares = 0;               // of w y^2
};

class SplineSums {
 public:
  // At least two knots, in order, with the survey's origin taken off.
  SplineSums(const KnotSurvey& survey, std::vector<double> places);
  void add(const Batch& batch, int threads);

  std::vector<double> origin, knots;
  std::vector<IntervalSums> intervals;  // the first has just the rows at the first knot
  Index rows = 0;
};

}  // namespace linfast
