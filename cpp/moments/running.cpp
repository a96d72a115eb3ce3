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
  const Extended earlier = get(sums, one_, one_);
  const double total = earlier.hi + weight;
  sums[limit_at()] = kGrowth * total;
  if (earlier.hi == 0) {
    std::copy_n(record, one_, sums);
    return;
  }
  double mean[Columns::kMost];
  for (Index i = 0; i < one_; ++i)
    mean[i] =
        (record[i] + (get(sums, one_, i) + earlier * Extended::sum(sums[i], -record[i])) / total)
            .hi;
  set_origin(sums, mean);
}

void RunningSums::set_origin(double* sums, const double* origin) const {
  const Extended weight = get(sums, one_, one_);
  Extended steps[Columns::kMost];
  for (Index i = 0; i < one_; ++i) {
    const Extended first = get(sums, one_, i);
    steps[i] = Extended::sum(sums[i], -origin[i]);
    sums[i] = origin[i];
    set(sums, one_, i, first + weight * steps[i]);
    for (Index j = 0; j <= i; ++j)
      set(sums, i, j, get(sums, i, j) + first * steps[j] + steps[i] * get(sums, one_, j));
  }
}

// By way of the heavier side's origin, which is near enough to the mean of both to lose nothing.
void RunningSums::merge(double* sums, double* other) const {
  if (other[weight_at_] > sums[weight_at_]) std::swap_ranges(sums, sums + length_, other);
  sums[rows_at()] += other[rows_at()];
  if (other[weight_at_] == 0) return;
  set_origin(other, sums);
  for (Index i = 0; i <= one_; ++i)
    for (Index j = 0; j <= i; ++j) set(sums, i, j, get(sums, i, j) + get(other, i, j));
  double mean[Columns::kMost];
  for (Index i = 0; i < one_; ++i)
    mean[i] = (sums[i] + get(sums, one_, i) / get(sums, one_, one_)).hi;
  set_origin(sums, mean);
  sums[limit_at()] = kGrowth * sums[weight_at_];
}

void RunningSums::to_portable(const double* sums, double* out) const {
  out = std::copy_n(sums, one_, out);
  *out++ = sums[rows_at()];
  for (Index i = 0; i <= one_; ++i)
    for (const Index half : {Index{0}, low_}) out = std::copy_n(sums + at(i, 0) + half, i + 1, out);
}

void RunningSums::from_portable(const double* portable, double* sums) const {
  clear(sums);
  std::copy_n(portable, one_, sums);
  sums[rows_at()] = portable[one_];
  portable += one_ + 1;
  for (Index i = 0; i <= one_; ++i) {
    for (const Index half : {Index{0}, low_}) {
      std::copy_n(portable, i + 1, sums + at(i, 0) + half);
      portable += i + 1;
    }
  }
  sums[limit_at()] = kGrowth * sums[weight_at_];
}

void RunningSums::reweigh(double* sums, double factor) const {
  sums[limit_at()] *= factor;
  for (Index i = header_; i < length_; i += kLanes) store(sums + i, load(sums + i) * factor);
}

Moments RunningSums::moments(const double* sums) const {
  Sums raw{{.rows = static_cast<std::int64_t>(sums[rows_at()])}, Symmetric(one_ + 1), {}};
  for (Index i = 0; i <= one_; ++i)
    for (Index j = 0; j <= i; ++j) raw.dense.row(j)[i] = get(sums, i, j);
  Batch shape;
  shape.blocks.push_back({.columns = one_});
  shape.targets = targets_;
  return centre(std::move(raw), {sums, sums + one_}, shape);
}

}  // namespace linfast
