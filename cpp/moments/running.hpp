// Extended sums of products that grow a row at a time, in a flat array of doubles.
#pragma once

#include "base/simd.hpp"
#include "moments/moments.hpp"
#include "moments/records.hpp"

namespace linfast {

// Says where things are in such an array, and works on it. All zeros stand for no rows.
//
// The sums are about an origin that moves to the mean whenever the weight has grown kGrowth times.
// That keeps them within kGrowth times the centred sums, wherever the outliers are.
class RunningSums {
 public:
  explicit RunningSums(const Columns& columns);

  // The array starts with the origin, laid out like a record.
  Index rows_at() const { return one_ + 1; }
  Index at(Index i, Index j) const { return row_starts_[i] + j; }  // j <= i <= Columns::one()
  Index weight_at() const { return weight_at_; }
  Index low() const { return low_; }  // from the high half of a sum to its low half
  Index length() const { return length_; }

  void clear(double* sums) const {
    for (Index i = 0; i < length_; i += kLanes) store(sums + i, Vec{});
  }
  void copy(const double* from, double* to) const {
    for (Index i = 0; i < length_; i += kLanes) store(to + i, load(from + i));
  }

  // Adds a record with the square of `scale` as its weight.
  LINFAST_INLINE void add(double* sums, const double* record, double scale) const;
  LINFAST_INLINE void add(double* sums, const double* record) const {
    add(sums, record, record[one_ + 1]);
  }

  // Multiplies the weight of every row so far by a power of two.
  void reweigh(double* sums, double factor) const;

  Moments moments(const double* sums) const;

  // The portable form does not depend on the instruction set: the origin, the count of rows, and
  // each sum's two halves.
  Index portable_length() const { return one_ + 1 + (one_ + 1) * (one_ + 2); }
  void to_portable(const double* sums, double* out) const;
  void from_portable(const double* portable, double* sums) const;

  // Adds the rows of `other`, which is overwritten.
  void merge(double* sums, double* other) const;

 private:
  using Pair = DoubleDouble<Vec>;
  static constexpr double kGrowth = 32;

  Index limit_at() const { return one_ + 2; }  // the weight beyond which the origin moves
  Extended get(const double* sums, Index i, Index j) const {
    return {sums[at(i, j)], sums[at(i, j) + low_]};
  }
  void set(double* sums, Index i, Index j, Extended value) const {
    sums[at(i, j)] = value.hi;
    sums[at(i, j) + low_] = value.lo;
  }
  void move_origin(double* sums, const double* record, double weight) const;
  void set_origin(double* sums, const double* origin) const;
  LINFAST_INLINE Pair deviation(const double* sums, const double* record, double scale,
                                Index j) const;
  LINFAST_INLINE static void add_product(Pair a, Pair b, double* high, double* low);
  void add_by_rows(double* sums, const double* record, double scale) const;

  Index targets_, one_, header_, weight_at_, low_, length_;
  std::vector<Index> row_starts_;
  Buffer<double> one_row_;  // one at rows_at(), in the vector that holds that

  // Where a row fits a vector that can be permuted, the sums lie side by side with no padding.
  // These are the two columns of each. Otherwise they are empty.
  Buffer<std::int64_t> left_, right_;
};

LINFAST_INLINE RunningSums::Pair RunningSums::deviation(const double* sums, const double* record,
                                                        double scale, Index j) const {
  Pair value = Pair::sum(load(record + j), -load(sums + j));
  if (record[one_ + 2] != 0) value = Pair::sum(value.hi, value.lo + load(record + header_ + j));
  if (scale == 1) return value;
  const Pair weighed = Pair::product(value.hi, splat(scale));
  return {weighed.hi, multiply_add(value.lo, splat(scale), weighed.lo)};
}

LINFAST_INLINE void RunningSums::add_product(Pair a, Pair b, double* high, double* low) {
  Pair product = Pair::product(a.hi, b.hi);
  product.lo = multiply_add(a.hi, b.lo, multiply_add(a.lo, b.hi, product.lo));
  const Pair total = Pair(load(high), load(low)) + product;
  store(high, total.hi);
  store(low, total.lo);
}

LINFAST_INLINE void RunningSums::add(double* sums, const double* record, double scale) const {
  if (scale == 0) return;
  if (sums[weight_at_] + scale * scale > sums[limit_at()]) move_origin(sums, record, scale * scale);
  double* counter = sums + (rows_at() & -kLanes);
  store(counter, load(counter) + load(one_row_.data()));
#if defined(__AVX512F__)
  if (left_.size()) {
    const Pair row = deviation(sums, record, scale, 0);
    const auto pick = [&](const std::int64_t* columns) LINFAST_INLINE_LAMBDA {
      const __m512i lanes = _mm512_loadu_si512(columns);
      return Pair(_mm512_maskz_permutexvar_pd(0xff, lanes, row.hi),
                  _mm512_maskz_permutexvar_pd(0xff, lanes, row.lo));
    };
    const std::int64_t *left = left_.data(), *right = right_.data();
    double *high = sums + header_, *low = high + low_;
    for (Index i = 0, count = low_; i < count; i += kLanes)
      add_product(pick(left + i), pick(right + i), high + i, low + i);
    return;
  }
#endif
  add_by_rows(sums, record, scale);
}

}  // namespace linfast
