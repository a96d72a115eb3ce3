#include "kernels/lookahead.hpp"

namespace linfast {

Lookahead::Cursor Lookahead::spread(Index loops, Index rows) {
  if (loops != planned_loops_ && !streams_.empty()) {
    planned_loops_ = loops;
    const Index iterations = divide_up(rows, kLanes);
    const auto loops_needed = [&](Index step) {
      Index count = 0;
      for (const Stream& stream : streams_)
        count += divide_up(rows * static_cast<Index>(stream.row_stride), step * iterations);
      return count;
    };
    Index step = 1;
    while (step < kCacheLine && loops_needed(step) > loops) step += std::max<Index>(1, step / 8);
    step_ = std::min(step, kCacheLine);
    pieces_.clear();
    const Index needed = loops_needed(static_cast<Index>(step_));
    Index placed = 0;
    for (const Stream& stream : streams_) {
      for (std::uintptr_t offset = 0; offset < rows * stream.row_stride;
           offset += step_ * iterations) {
        // The line that the tile starts in came with the tile before it.
        pieces_.push_back({stream.start + offset + kCacheLine - 1, stream.row_stride});
        for (++placed; std::ssize(pieces_) < placed * loops / needed;)
          pieces_.push_back(pieces_.back());
      }
    }
  }
  return Cursor(*this);
}

}  // namespace linfast
