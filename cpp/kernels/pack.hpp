// Converts the user's values to a tile's columns.
#pragma once

#include "kernels/tile.hpp"

namespace linfast {

inline constexpr Index kMaxStripColumns = 128;

// Columns [from, from + count) of a block, which go to the tile's columns from `to` on.
struct Strip {
  const Block* block;
  Index from, count, to;
};

struct Packed {
  bool finite = true;  // false may also be said of finite values
  bool has_residues = false;
};

// Writes value - shift[tile column] for the tile's rows, NaN for a missing value, and zeros as
// padding. In an extended tile nothing is rounded: either the result is exact, and the residues may
// be left unwritten, or has_residues is set and the strip's residues hold the rest.
// With no `shift`, the values are only rounded to double. `batch_rows` bounds how far the block may
// be read.
Packed pack(const Strip& strip, Index batch_rows, const double* shift, Tile& tile);

// A vector read at the end of a contiguous row runs on into later rows. This is how many of the
// block's rows can be read so without leaving its memory.
Index rows_readable_by_vectors(const Block& block, Index rows);

// One value, rounded to double. NaN if it is missing.
double read_value(const Block& block, Index row, Index column);

}  // namespace linfast
