// Least squares for the window that ends at each row.
#pragma once

#include <deque>

#include "models/fit_table.hpp"
#include "moments/records.hpp"
#include "moments/windows.hpp"

namespace linfast {

struct RollingOptions {
  Index least_rows = 0;  // zero: as many as coefficients, once a window of a row count is full
  double halflife = 0;   // for expanding windows, in the units of Windows::elapsed; zero for none
};

// Keeps the rows, which take less room than their fits will.
class Rolling {
 public:
  Rolling(Index predictors, Index targets) : columns_(predictors, targets) {}

  void add(const Batch& batch, int threads);

  // The windows and the table have a row for each row so far.
  void solve(const Windows& windows, const RollingOptions& options, const FitTable& table,
             int threads) const;

  const Columns& columns() const { return columns_; }
  Index rows() const { return rows_; }  // absent ones included
  Index dropped() const { return dropped_; }

 private:
  Columns columns_;
  std::deque<Records> batches_;
  Index rows_ = 0, dropped_ = 0;
};

}  // namespace linfast
