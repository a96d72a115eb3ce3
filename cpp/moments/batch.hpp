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

}  // namespace linfast
