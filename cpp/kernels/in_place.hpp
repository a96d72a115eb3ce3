// A linear form of rows that are read where they lie. One product for each value is too little work
// to hide the cost of a tile.
#pragma once

#include "kernels/block.hpp"

namespace linfast {

bool readable_in_place(const Block& block);

// out[i] += the sum of coefficients[j] * (block[first_row + i, j] - shift[j]), for i < rows.
// The block has `batch_rows` rows. `shift` and `coefficients` may be read a vector past their end.
void add_linear_form(const Block& block, Index batch_rows, Index first_row, Index rows,
                     const double* shift, const double* coefficients, double* out);

}  // namespace linfast
