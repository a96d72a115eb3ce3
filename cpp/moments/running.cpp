#include "moments/running.hpp"

namespace linfast {

RunningSums::RunningSums(const Columns& columns)
    : targets_(columns.targets),
      one_(columns.one()),
      header_(columns.record_length),
      one_row_(Buffer<double>::zeros(kLanes)) {
  const bool packed = kLanes == 8 && one_ < kLanes;
  Index end = header_;
  for (Index i = 0; i <= one_; ++i) {
    row_starts_.push_back(end);
    end += packed ? i + 1 : round_up(i + 1, kLanes);
  }
  weight_at_ = at(one_, one_);
  low_ = round_up(end - header_, kLanes);
  length_ = header_ + 2 * low_;
  one_row_[rows_at() % kLanes] = 1;
  if (!packed) return;
  left_ = right_ = Buffer<std::int64_t>::zeros(low_);
  for (Index i = 0; i <= one_; ++i) {
    for (Index j = 0; j <= i; ++j) {
      left_[at(i, j) - header_] = i;
      right_[at(i, j) - header_] = j;
    }
  }
}

void RunningSums::add_by_rows(double* sums, const double* record, double scale) const {
  alignas(kCacheLine) double high[Columns::kMost + kLanes], low[Columns::kMost + kLanes];
  const Index last = one_, gap = low_;
  for (Index j = 0; j <= last; j += kLanes) {
    const Pair value = deviation(sums, record, scale, j);
    store(high + j, value.hi);
    store(low + j, value.lo);
  }
  double* to = sums + header_;
  for (Index i = 0; i <= last; ++i) {
    const Pair left(splat(high[i]), splat(low[i]));
    for (Index j = 0; j <= i; j += kLanes, to += kLanes)
      add_product(left, {load(high + j), load(low + j)}, to, to + gap);
  }
}

// To the mean that the rows will have with this one.
void RunningSums::move_origin(double* sums, const double* record, double weight) const {
  const auto get = [&](Index i, Index j) {
    return Extended(sums[at(i, j)], sums[at(i, j) + low_]);
  };
  const auto set = [&](Index i, Index j, Extended value) {
    sums[at(i, j)] = value.hi;
    sums[at(i, j) + low_] = value.lo;
  };
  const Extended earlier = get(one_, one_);
  const double total = earlier.hi + weight;
  sums[limit_at()] = kGrowth * total;
  if (earlier.hi == 0) {
    std::copy_n(record, one_, sums);
    return;
  }
  Extended steps[Columns::kMost];
  for (Index i = 0; i < one_; ++i) {
    const Extended first = get(one_, i);
    const double origin =
        (record[i] + (first + earlier * Extended::sum(sums[i], -record[i])) / total).hi;
    steps[i] = Extended::sum(sums[i], -origin);
    sums[i] = origin;
    set(one_, i, first + earlier * steps[i]);
    for (Index j = 0; j <= i; ++j)
      set(i, j, get(i, j) + first * steps[j] + steps[i] * get(one_, j));
  }
}

void RunningSums::reweigh(double* sums, double factor) const {
  sums[limit_at()] *= factor;
  for (Index i = header_; i < length_; i += kLanes) store(sums + i, load(sums + i) * factor);
}

Moments RunningSums::moments(const double* sums) const {
  Sums raw{{.rows = static_cast<std::int64_t>(sums[rows_at()])}, Symmetric(one_ + 1), {}};
  for (Index i = 0; i <= one_; ++i)
    for (Index j = 0; j <= i; ++j) raw.dense.row(j)[i] = {sums[at(i, j)], sums[at(i, j) + low_]};
  Batch shape;
  shape.blocks.push_back({.columns = one_});
  shape.targets = targets_;
  return centre(std::move(raw), {sums, sums + one_}, shape);
}

}  // namespace linfast
