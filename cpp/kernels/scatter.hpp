// Kernels that add each row of a weighed tile to the entry of a table that its code picks.
// The cost of a row does not depend on the size of the table.
#pragma once

#include "base/double_double.hpp"
#include "kernels/tile.hpp"

namespace linfast {

// Adds row i of the tile to the row codes[i] of `table`, whose rows are `stride` long. They hold
// the tile's columns, padding up to padded_width(), and then the levels of each term. For an
// extended tile, the second half of a row holds the low parts of the sums in its first half.
void scatter_rows(const Tile& tile, std::span<const Term> terms, const std::int32_t* codes,
                  double* table, Index stride);

// Adds to an entry of such a table. Its low part is `low` further on, or there is none if that is
// zero.
LINFAST_INLINE void add_to_entry(Extended value, double* entry, Index low) {
  if (!low) return void(*entry += value.hi);
  const Extended total = Extended(entry[0], entry[low]) + value;
  entry[0] = total.hi;
  entry[low] = total.lo;
}

inline Index padded_width(Index width) { return round_up(width, kLanes); }

// Extended sums of each term times the tile's columns, and times the other terms.
class LevelScatter {
 public:
  // `unweighted` promises that every scale is zero or one.
  LevelScatter(std::span<const Term> terms, Index width, bool unweighted);

  void add(const Tile& tile);

  // The tables are laid out as in TermSums.
  void add_to(std::vector<std::vector<Extended>>& dense,
              std::vector<std::vector<Extended>>& pairs) const;

 private:
  void add_dense(const Tile& tile);
  void add_pairs(const Tile& tile);
  bool is_indicator(Index t) const { return unweighted_ && !terms_[t].values; }

  std::span<const Term> terms_;
  Index width_;
  bool unweighted_;
  std::vector<Buffer<DoubleDouble<Vec>>> dense_;
  std::vector<Buffer<Extended>> pairs_;
};

}  // namespace linfast
