// Vectors and square matrices of doubles, for solvers that take many small steps.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "base/simd.hpp"

namespace linfast {

inline double dot(const double* x, const double* y, Index count) {
  Vec totals[4] = {};
  Index i = 0;
  const auto add = [&](auto k) LINFAST_INLINE_LAMBDA {
    totals[k] = multiply_add(load(x + i), load(y + i), totals[k]);
    i += kLanes;
  };
  while (i + 4 * kLanes <= count) unroll<4>(add);
  while (i + kLanes <= count) add(0);
  double total = sum(totals[0] + totals[1] + (totals[2] + totals[3]));
  for (; i < count; ++i) total += x[i] * y[i];
  return total;
}

// y += a * x
inline void add_scaled(double a, const double* __restrict x, double* __restrict y, Index count) {
  for (Index i = 0; i < count; ++i) y[i] += a * x[i];
}

// Each row starts on a cache line.
class Square {
 public:
  explicit Square(Index size)  // all zero
      : size_(size), stride_(round_up(size, 8)), values_(Buffer<double>::zeros(size * stride_)) {}

  Index size() const { return size_; }
  double* row(Index i) { return values_.data() + i * stride_; }
  const double* row(Index i) const { return values_.data() + i * stride_; }

 private:
  Index size_, stride_;
  Buffer<double> values_;
};

}  // namespace linfast
