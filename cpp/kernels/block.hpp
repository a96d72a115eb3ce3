// A borrowed view of some columns of the user's data, in whatever form they are stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/buffer.hpp"

namespace linfast {

enum class Type {
  float16,
  float32,
  float64,
  long_double,
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  time,      // int64 ticks; the least value is missing
  expanded,  // not stored, but computed by the block's expansion
};

// Marks missing values, whatever is stored under them.
struct Mask {
  const std::uint8_t* data = nullptr;  // null if there is no mask
  // False: a byte for each value, not zero if it is missing, as in NumPy.
  // True: a bit for each value, zero if it is missing, as in Arrow. Positions then count bits.
  bool bitmap = false;
  Index offset = 0, row_stride = 0, column_stride = 0;

  bool hides(Index row, Index column) const {
    const Index at = offset + row * row_stride + column * column_stride;
    return bitmap ? !(data[at >> 3] >> (at & 7) & 1) : data[at] != 0;
  }
};

struct Expansion;

struct Block {
  const std::byte* data = nullptr;  // any alignment
  Type type = Type::float64;
  Index columns = 1;
  Index row_stride = 0, column_stride = 0;  // in bytes, of any sign
  bool byte_swapped = false;
  double seconds = 1, ticks = 1;  // for Type::time: so many ticks last so many seconds
  Mask mask{};
  std::shared_ptr<const Expansion> expansion{};  // for Type::expanded

  const std::byte* at(Index row, Index column) const {
    return data + row * row_stride + column * column_stride;
  }

  Index item_size() const;
  bool has_contiguous_rows() const {
    return columns > 1 && column_stride == item_size() && row_stride > 0;
  }

  // The largest relative error of storing a number in this type.
  double roundoff() const;

  // Whether a value can have more digits than a double holds.
  bool exceeds_double() const {
    return type == Type::int64 || type == Type::uint64 || type == Type::time ||
           type == Type::long_double || type == Type::expanded;
  }
};

// A set of columns of which each row fills just one: the indicators of a category's levels, perhaps
// times a number. They are never written out.
struct Term {
  const std::int32_t* codes;  // the level of each row; missing if it is not in [0, levels)
  Index levels;
  int key;                      // terms with the same key have the same codes
  std::optional<Block> values;  // one if there are none
};

}  // namespace linfast
