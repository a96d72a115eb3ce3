// Which rows each row's window holds.
#pragma once

#include <cstdint>
#include <exception>
#include <vector>

#include "base/buffer.hpp"

namespace linfast {

// A row whose time is earlier than that of the row before it in its group.
struct OutOfOrder : std::exception {
  OutOfOrder(Index at_row, Index after_row) : row(at_row), previous(after_row) {}
  const char* what() const noexcept override { return "the times are out of order"; }

  Index row, previous;
};

// The rows, a group after another and otherwise in their own order. The window at place i holds the
// places from first(i) to i, and first(i) never falls. Windows start out as expanding ones.
class Windows {
 public:
  // `codes` has each row's group, which is below `groups`, or negative for a row that has no place.
  // If it is null, all the rows are in one group.
  Windows(Index rows, const std::int32_t* codes, Index groups);

  // These have a time for each row, and must outlive this. They throw OutOfOrder.
  void set_times(const std::int64_t* times);
  void set_times(const double* times);

  void limit_rows(Index rows);

  // Keeps the rows that are less than the span older. It is of the type of the times.
  void limit_span(std::uint64_t span);
  void limit_span(double span);

  Index size() const { return first_.size(); }
  Index row(Index place) const { return rows_.size() ? rows_[place] : place; }
  Index first(Index place) const { return first_[place]; }
  bool expands() const { return expands_; }
  Index row_limit() const { return row_limit_; }  // zero if there is none
  const std::vector<Index>& unplaced() const { return unplaced_; }

  // The time between two places of a group, or the number of rows if there are no times.
  double elapsed(Index from, Index to) const;

 private:
  template <class Time>
  void require_order(const Time* times) const;
  template <class Inside>
  void limit(Inside inside);
  std::uint64_t ticks_between(Index from, Index to) const;

  Buffer<Index> rows_, first_;
  std::vector<Index> unplaced_;
  const std::int64_t* ticks_ = nullptr;
  const double* times_ = nullptr;
  bool expands_ = true;
  Index row_limit_ = 0;
};

}  // namespace linfast
