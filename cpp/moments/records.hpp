// Rows as records, for work that sends each row its own way: to its group, or to its windows.
#pragma once

#include <vector>

#include "moments/batch.hpp"

namespace linfast {

// The columns of a model that is fitted many times over.
struct Columns {
  static constexpr Index kMost = 256;

  // Refuses more than kMost columns.
  Columns(Index predictors, Index targets);

  Index count() const { return predictors + targets; }

  // Checks that the batch has these columns, and notes how finely it stores them.
  void admit(const Batch& batch);

  // A record has the values of [X, y], and then these. Its length is a whole number of vectors.
  Index one() const { return count(); }
  Index scale() const { return count() + 1; }  // the root of the weight; zero for an absent row
  Index has_residues() const { return count() + 2; }  // if not zero, the next record holds them

  Index predictors, targets;
  Index record_length;
  std::vector<double> roundoff;  // as in Moments
};

class Records {
 public:
  // Holds `rows` rows of the batch from `first_row` on, in place of any earlier ones, with each
  // category written out as indicators. Returns how many were dropped. Throws DataError.
  Index read(const Columns& columns, const Batch& batch, Index first_row, Index rows, int threads);

  Index size() const { return rows_; }
  const double* operator[](Index row) const { return values_.data() + row * stride_; }

  // How many rows to read at a time, for them to stay in the cache.
  static Index slab_rows(const Columns& columns) { return (1 << 18) / columns.record_length; }

 private:
  Buffer<double> values_;
  Index rows_ = 0, stride_ = 0;
};

}  // namespace linfast
