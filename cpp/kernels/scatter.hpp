// Kernels that add each row of a weighed tile to the entry of a table that its code picks.
// The cost of a row does not depend on the size of the table.
#pragma once

#include "kernels/tile.hpp"

namespace linfast {

// Adds row i of the tile to the row codes[i] of `table`, whose rows are `stride` long. They hold
// the tile's columns, padding up to padded_width(), and then the levels of each term.
void scatter_rows(const Tile& tile, std::span<const Term> terms, const std::int32_t* codes,
                  double* table, Index stride);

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
