// Faults in the user's data. The core says where; the Python layer knows the names and words them.
#pragma once

#include <exception>

#include "base/buffer.hpp"

namespace linfast {

enum class Fault { missing, infinite, negative_weight, too_large, too_small };

struct DataError : std::exception {
  static constexpr Index kWeights = -1;  // as a column
  static constexpr Index kNoRow = -1;

  DataError(Fault kind, Index at_row, Index at_column)
      : fault(kind), row(at_row), column(at_column) {}
  const char* what() const noexcept override { return "invalid data"; }

  Fault fault;
  Index row;     // within the batch
  Index column;  // of [X, y], and then the terms
};

}  // namespace linfast
