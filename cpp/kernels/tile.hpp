// A few hundred rows as doubles, a column at a time, small enough to stay in the cache.
// Every kernel works on tiles and is vectorised along the rows.
#pragma once

#include <span>
#include <vector>

#include "base/simd.hpp"
#include "kernels/block.hpp"

namespace linfast {

// The columns are the data less a shift, and then the `scale` column: the square root of each row's
// weight, or zero for an absent row. Each term's values follow. All are finite, and padded with
// zeros to whole vectors.
class Tile {
 public:
  Tile(Index data_columns, Index terms, Index capacity, Precision precision)
      : width_(data_columns + 1),
        terms_(terms),
        stride_(round_up(capacity, 16) + 8),  // an odd number of cache lines: no set conflicts
        values_((width_ + terms + kScratchColumns) * stride_),
        residues_(precision == Precision::extended ? width_ * stride_ : 0) {}

  Index width() const { return width_; }
  Index data_columns() const { return width_ - 1; }
  Index terms() const { return terms_; }
  Index stride() const { return stride_; }
  Index padded_rows() const { return (rows + kLanes - 1) & -kLanes; }
  Precision precision() const { return residues_.size() ? Precision::extended : Precision::plain; }

  double* column(Index j) { return values_.data() + j * stride_; }
  const double* column(Index j) const { return values_.data() + j * stride_; }
  double* scale() { return column(width_ - 1); }
  const double* scale() const { return column(width_ - 1); }
  const double* term(Index t) const { return column(width_ + t); }
  double* scratch(Index k) { return column(width_ + terms_ + k); }

  // Extended tiles only: what rounding to double left out of column j.
  double* residue(Index j) { return residues_.data() + j * stride_; }
  const double* residue(Index j) const { return residues_.data() + j * stride_; }

  Index first_row = 0;        // in the batch
  Index rows = 0;             // absent ones included
  Index present = 0;          // rows that count
  Index dropped = 0;          // rows that are absent for a missing value
  bool unit_scale = true;     // every row is present with weight one
  bool has_residues = false;  // if not, the residues are not initialised

 private:
  static constexpr Index kScratchColumns = 2;

  Index width_, terms_, stride_;
  Buffer<double> values_, residues_;
};

// Multiplies the data in each row by its scale, which readies the tile for the Gram kernel.
void weigh(Tile& tile);

// The sum of the logarithms of the scales of the rows that are present.
double sum_log_scale(const Tile& tile);

}  // namespace linfast
