// How rows reach a smoother, and how its answers go back.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "moments/batch.hpp"

namespace linfast {

inline constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr int kMaxDimensions = 16;

// What a pass has seen so far.
struct RowCount {
  // Subtracted from the columns of [X, y], so that timestamps keep their digits.
  std::vector<double> origin;
  Index present = 0, dropped = 0;

  // Takes the origin from this batch, unless earlier rows have settled it.
  void settle_origin(const Batch& batch);
};

// Rows in memory, a column at a time. Each column is padded, so that whole vectors can be read.
struct Points {
  static constexpr Index kPadding = 8;

  Points() = default;
  Points(Index count, Index dimension_count, bool weighted);

  double* column(Index j) { return columns[j].data(); }
  const double* column(Index j) const { return columns[j].data(); }
  const double* y() const { return column(dimensions); }
  bool weighted() const { return std::ssize(columns) > dimensions + 1; }
  const double* weights() const { return weighted() ? column(dimensions + 1) : nullptr; }
  double weight(Index i) const { return weighted() ? weights()[i] : 1; }

  Index rows = 0, dimensions = 0;
  std::vector<Buffer<double>> columns;  // X, y, and the weights if there are any
};

// Keeps the rows that count, from any number of batches.
class PointCollector {
 public:
  void add(const Batch& batch, int threads);
  Points take();
  const RowCount& count() const { return count_; }

 private:
  RowCount count_;
  std::vector<Points> parts_;
};

// A smoother's answer at one place.
struct Estimate {
  double value;
  double variance;  // of the value, in units of the noise's
  double leverage;  // the share in the value of a row of weight one at that place
};

// Answers `rows` queries; column j starts at x + j * stride. `variance` may be null. A query whose
// `present` is zero may be skipped.
using Answer = std::function<void(const double* x, Index stride, const double* present, Index rows,
                                  double* value, double* variance)>;

// Runs `answer` on each tile. The origin is taken off X and put back on the values, and a row with
// a missing value gets NaN.
void answer_rows(const Batch& batch, const std::vector<double>& origin, int threads, double* value,
                 double* variance, const Answer& answer);

// Throws DataError unless numbers that differ by `range` can be squared and summed.
void require_squarable(double range, Index column);

// How many of `count` ascending values are below x. It has no branch to mispredict.
inline Index count_below(const double* sorted, Index count, double x) {
  Index first = 0;
  for (; count > 1; count -= count / 2) first += (sorted[first + count / 2 - 1] < x) * (count / 2);
  return first + (sorted[first] < x);
}

// The place of the least score between low and high, by golden sections. `best` is a place between
// them that is known to score `least`.
double refine_minimum(const std::function<double(double)>& score, double low, double best,
                      double high, double least, int steps);

}  // namespace linfast
