// The memory that the next tile will be packed from. Kernels prefetch it while they compute, so
// that reading and computing overlap.
#pragma once

#include <vector>

#include "base/simd.hpp"
#include "kernels/block.hpp"

namespace linfast {

// What one loop prefetches: `step` more bytes on each of its iterations.
struct Prefetch {
  std::uintptr_t at, step;

  LINFAST_INLINE void advance() {
    __builtin_prefetch(reinterpret_cast<const void*>(at));
    at += step;
  }
};

class Lookahead {
 public:
  // Hands out a tile's memory piece by piece, and then nothing.
  class Cursor;

  // A stretch of memory in which each row follows the one before it.
  void add(const std::byte* first_row, Index row_stride) {
    streams_.push_back(
        {reinterpret_cast<std::uintptr_t>(first_row), static_cast<std::uintptr_t>(row_stride)});
  }

  void aim_at(Index row) { row_ = row; }

  // Spreads a tile's memory evenly over `loops` loops down its `rows`, or covers as much as they
  // can.
  Cursor spread(Index loops, Index rows);

 private:
  struct Stream {
    std::uintptr_t start, row_stride;
  };

  std::vector<Stream> streams_, pieces_;
  Index row_ = 0, planned_loops_ = 0;
  std::uintptr_t step_ = 0;
};

class Lookahead::Cursor {
 public:
  Cursor() = default;
  explicit Cursor(const Lookahead& plan)
      : next_(plan.pieces_.data()),
        end_(next_ + plan.pieces_.size()),
        row_(plan.row_),
        step_(plan.step_) {}

  LINFAST_INLINE Prefetch take() {
    if (next_ == end_) return {reinterpret_cast<std::uintptr_t>(this), 0};
    const Stream& piece = *next_++;
    return {piece.start + row_ * piece.row_stride, step_};
  }

 private:
  const Stream *next_ = nullptr, *end_ = nullptr;
  std::uintptr_t row_ = 0, step_ = 0;
};

}  // namespace linfast
