// The Gram kernel: sums of products of a tile's columns.
#pragma once

#include "base/triangle.hpp"
#include "kernels/lookahead.hpp"
#include "kernels/tile.hpp"

namespace linfast {

// The running sum of T'T over tiles T. Plain sums lose digits as they grow, so they are meant for a
// few dozen tiles; then add_to moves them on.
class Gram {
 public:
  // The sums for a small square of the matrix, column by column.
  union Patch {
    double plain[kRegisters == 32 ? 32 : 12];
    double extended[2][kRegisters == 32 ? 16 : 4];  // high and low halves
  };

  Gram(Index width, Precision precision);

  // The tile has been weighed. The result does not depend on `threads`.
  void add(const Tile& tile, Lookahead& lookahead, int threads);

  void add_to(Triangle<Extended>& total) const;

 private:
  void measure_norms(const Tile& tile);

  Precision precision_;
  Triangle<Patch> patches_;
  Buffer<double> norms_;
};

}  // namespace linfast
