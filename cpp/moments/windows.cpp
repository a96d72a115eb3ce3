#include "moments/windows.hpp"

#include <numeric>

#include "runtime/parallel.hpp"

namespace linfast {

Windows::Windows(Index rows, const std::int32_t* codes, Index groups) {
  if (!codes) {
    first_ = Buffer<Index>::zeros(rows);
    return;
  }
  std::vector<Index> starts(groups + 1);
  for (Index row = 0; row < rows; ++row) {
    if (codes[row] < 0)
      unplaced_.push_back(row);
    else
      ++starts[codes[row] + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  rows_ = Buffer<Index>(starts.back());
  first_ = Buffer<Index>(starts.back());
  for (Index group = 0; group < groups; ++group)
    std::fill(first_.data() + starts[group], first_.data() + starts[group + 1], starts[group]);
  for (Index row = 0; row < rows; ++row) {
    if (codes[row] >= 0) rows_[starts[codes[row]]++] = row;
    if (row % (1 << 20) == 0) check_interrupt();
  }
}

template <class Time>
void Windows::require_order(const Time* times) const {
  Index fault = -1;
  for (Index i = 1; i < size(); ++i)
    if (first_[i] < i && times[row(i)] < times[row(i - 1)] && (fault < 0 || row(i) < row(fault)))
      fault = i;
  if (fault >= 0) throw OutOfOrder(row(fault), row(fault - 1));
}

void Windows::set_times(const std::int64_t* times) { require_order(ticks_ = times); }
void Windows::set_times(const double* times) { require_order(times_ = times); }

// Unsigned, because the gap between two signed times may not fit.
std::uint64_t Windows::ticks_between(Index from, Index to) const {
  return static_cast<std::uint64_t>(ticks_[row(to)]) -
         static_cast<std::uint64_t>(ticks_[row(from)]);
}

double Windows::elapsed(Index from, Index to) const {
  if (ticks_) return static_cast<double>(ticks_between(from, to));
  return times_ ? times_[row(to)] - times_[row(from)] : static_cast<double>(to - from);
}

template <class Inside>
void Windows::limit(Inside inside) {
  expands_ = false;
  for (Index i = 0, first = 0; i < size(); ++i) {
    first = std::max(first, first_[i]);
    while (first < i && !inside(first, i)) ++first;
    first_[i] = first;
    if (i % (1 << 20) == 0) check_interrupt();
  }
}

void Windows::limit_rows(Index rows) {
  row_limit_ = rows;
  limit([rows](Index from, Index to) { return to - from < rows; });
}

void Windows::limit_span(std::uint64_t span) {
  limit([&](Index from, Index to) { return ticks_between(from, to) < span; });
}

void Windows::limit_span(double span) {
  limit([&](Index from, Index to) { return elapsed(from, to) < span; });
}

}  // namespace linfast
