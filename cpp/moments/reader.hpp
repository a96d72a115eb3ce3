// Fills tiles from a batch, and validates the rows on the way.
#pragma once

#include "kernels/lookahead.hpp"
#include "kernels/pack.hpp"
#include "moments/batch.hpp"

namespace linfast {

class Reader {
 public:
  // `shift` has a value for each column of the batch. Both must outlive the reader.
  Reader(const Batch& batch, const double* shift, Index tile_rows, Precision precision);

  // Loads the tile that starts at `first_row`, not yet weighed. Rows of weight zero and dropped
  // rows get a scale of zero. Throws DataError for the first row that is at fault.
  Tile& read(Index first_row, int threads);

  Lookahead& lookahead() { return lookahead_; }

 private:
  bool read_weights();
  bool read_term(Index t);
  void screen_rows();
  void complete_residues();

  const Batch& batch_;
  const double* shift_;
  const Index tile_rows_;
  std::vector<Strip> strips_;
  std::vector<Packed> packed_;
  Tile tile_;
  Lookahead lookahead_;
};

// For a row that came out as not finite: returns if it is to be dropped, and otherwise throws a
// DataError for what is wrong with it.
void check_row(const Batch& batch, Index row);

}  // namespace linfast
