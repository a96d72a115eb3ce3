// Least squares for each group of rows, in one pass.
#pragma once

#include <memory>
#include <span>

#include "models/fit_table.hpp"
#include "moments/records.hpp"

namespace linfast {

class RunningSums;

// Holds running sums for each group. One thread adds all the rows of a group, in their order, so
// neither the threads nor the cuts between batches change a bit.
class Groups {
 public:
  Groups(Index predictors, Index targets);

  // `codes` has each row's group, which is below `groups`, or negative for none.
  void add(const Batch& batch, const std::int32_t* codes, Index groups, int threads);

  // For joining groups that have read different rows. `codes` has this one's number for each of the
  // part's groups, and they are below `groups`.
  struct Part {
    std::span<const double> sums;  // as `write_sums` gives them
    std::vector<double> roundoff;
    Index dropped;
  };
  Index sums_per_group() const;
  void write_sums(double* out) const;
  void absorb(const Part& part, const std::int32_t* codes, Index groups, int threads);

  // Row i of the table gets the fit of group order[i].
  void solve(std::span<const Index> order, const FitTable& table, int threads) const;

  const Columns& columns() const { return columns_; }
  Index size() const { return size_; }
  Index dropped() const { return dropped_; }

 private:
  void grow(Index groups, int threads);
  void add_slab(const std::int32_t* codes, int threads);
  double* sums(Index group) const {
    return pages_[group >> page_bits_]->data() + (group & ((Index{1} << page_bits_) - 1)) * stride_;
  }

  Columns columns_;
  std::shared_ptr<const RunningSums> layout_;
  Index stride_;
  int page_bits_;
  std::vector<std::unique_ptr<Buffer<double>>> pages_;  // so that growing moves nothing
  Index size_ = 0, dropped_ = 0;
  Records slab_;
};

// Writes `targets` values for each row of the batch, from the row of the table that its code names.
// NaN for a negative code or a missing value.
void predict_groups(const Batch& batch, const std::int32_t* codes, Index predictors, Index targets,
                    bool intercept, const double* coef, const double* anchors, int threads,
                    double* out);

}  // namespace linfast
