// Basis functions: columns that are computed from stored ones, a tile at a time.
#pragma once

#include <variant>
#include <vector>

#include "kernels/block.hpp"

namespace linfast {

class Tile;
struct Strip;

// Each column is a product of inputs, kept to about 100 bits.
struct Products {
  static constexpr Index kMostFactors = 32;

  Index degree;                // the length of a row of `factors`
  std::vector<Index> factors;  // for each column the inputs to multiply, padded with -1
};

// Functions of one input that are polynomials between breaks. In each piece, `order` adjacent
// columns are not zero.
struct Piecewise {
  Index order;
  std::vector<double> breaks;  // ascending; piece k ends before breaks[k]

  // For each piece: an anchor, a scale, the first column (perhaps -1), and then for each of its
  // columns the coefficients of the powers of (x - anchor) * scale, the highest first.
  std::vector<double> pieces;

  Index piece_size() const { return 3 + order * order; }
};

// Each column is exp(-|(x - centre) * scales|^2).
struct Radial {
  std::vector<double> scales;   // one an input
  std::vector<double> centres;  // a row a column
};

struct Expansion {
  std::vector<Block> inputs;  // may be expansions themselves
  std::variant<Products, Piecewise, Radial> functions;
  Index first = 0;  // the function that is the block's first column

  // The relative error that rank decisions must allow for.
  double roundoff() const;
};

// `pack` for a block that is an expansion, with `shift` counted from the strip's first column. If
// `exact`, the residues are written too. A row with an input that is not finite is not finite.
// Says whether all the rows are.
bool expand(const Strip& strip, Index batch_rows, const double* shift, bool exact, Tile& tile);

double read_expanded(const Block& block, Index row, Index column);

}  // namespace linfast
