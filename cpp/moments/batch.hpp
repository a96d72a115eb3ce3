// Some rows of the user's data, borrowed. The owner keeps them alive and unchanged.
#pragma once

#include <optional>
#include <vector>

#include "kernels/block.hpp"

namespace linfast {

// What to do with a row that has a missing value. An infinity is an error in any case.
enum class Missing { raise, drop };

struct Batch {
  Index rows = 0;
  std::vector<Block> blocks;  // the columns of X, then those of y
  Index targets = 0;          // how many of the columns belong to y
  std::optional<Block> weights;
  Missing missing = Missing::raise;
  std::vector<Term> terms;

  // For a pass with a fitted model: the model's column for each predictor and then for each level
  // of each term, or -1. Empty if the predictors are the model's columns.
  std::vector<Index> layout;

  // If not empty, a scan visits only the kRunRows rows from each of these on.
  static constexpr Index kRunRows = 256;
  std::vector<Index> runs;

  Index visited_rows() const { return runs.empty() ? rows : std::ssize(runs) * kRunRows; }
  Index predictors() const { return columns() - targets; }

  // Whether any column is a basis function.
  bool expands() const {
    for (const Block& block : blocks)
      if (block.expansion) return true;
    for (const Term& term : terms)
      if (term.values && term.values->expansion) return true;
    return false;
  }

  Index columns() const {
    Index count = 0;
    for (const Block& block : blocks) count += block.columns;
    return count;
  }
};

// A view of some of the rows.
Batch slice(Batch batch, Index first_row, Index rows);

// The model's column, or -1, for each of the batch's predictors and then each level of its terms.
// Throws if the batch does not suit a model of this many columns.
std::vector<Index> layout_of(const Batch& batch, Index model_columns);

}  // namespace linfast
