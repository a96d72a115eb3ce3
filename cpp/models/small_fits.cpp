#include "models/small_fits.hpp"

#include <limits>
#include <tuple>
#include <type_traits>

#include "base/errors.hpp"
#include "models/least_squares.hpp"

namespace linfast {
namespace {

using Pair = DoubleDouble<Vec>;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Squares between these are well within what Moments accepts.
constexpr double kSmallestSafe = 0x1p-700, kLargestSafe = 0x1p700;

// Doubles serve while no result magnifies a rounding error more than this.
constexpr double kMagnification = 1e5;

// No column can be dependent while the noise is this small a share of what each column adds.
constexpr double kSafeNoise = 1.0 / 64;

// The share of a running sum that rounding at every row may have spoilt.
template <class T>
T summing_noise(T rows) {
  return 0x1p-107 * (rows + 64);
}

LINFAST_INLINE Vec high(Vec v) { return v; }
LINFAST_INLINE Vec high(Pair v) { return v.hi; }
LINFAST_INLINE Vec plus_product(Vec total, Vec a, Vec b) { return multiply_add(a, b, total); }
LINFAST_INLINE Pair plus_product(Pair total, Pair a, Pair b) {
  const Pair product = Pair::product(a.hi, b.hi);
  return total + Pair(product.hi, multiply_add(a.hi, b.lo, multiply_add(a.lo, b.hi, product.lo)));
}

template <class Comparison>
LINFAST_INLINE Bits mask(Comparison where) {
  return reinterpret_cast<Bits>(where);
}

// Where row i starts in a lower triangle.
constexpr Index start(Index i) { return i * (i + 1) / 2; }

// Overwrites the first p columns of the triangle with L of L D L'. The rows below p keep their
// diagonal. `reciprocals` gets 1 / D. Says where D is positive.
template <class T>
Bits factorise(T* gram, Index p, Index size, T* reciprocals, T* work) {
  Bits positive = ~Bits{};
  for (Index i = 0; i < size; ++i) {
    T* row = gram + start(i);
    T pivot = row[i];
    for (Index j = 0; j < std::min(i, p); ++j) {
      T entry = row[j];
      for (Index l = 0; l < j; ++l) entry = plus_product(entry, work[l], gram[start(j) + l]);
      work[j] = -entry;
      row[j] = entry * reciprocals[j];
      pivot = plus_product(pivot, work[j], row[j]);
    }
    if (i >= p) continue;
    row[i] = pivot;
    reciprocals[i] = T(splat(1)) / pivot;
    positive &= mask(high(pivot) > 0);
  }
  return positive;
}

// The diagonal of the inverse, a column of L's inverse at a time.
template <class T>
void invert_diagonal(const T* factor, const T* reciprocals, Index p, T* diagonal, T* work) {
  for (Index j = 0; j < p; ++j) {
    Vec total = high(reciprocals[j]);
    for (Index i = j + 1; i < p; ++i) {
      T entry = factor[start(i) + j];
      for (Index l = j + 1; l < i; ++l) entry = plus_product(entry, factor[start(i) + l], work[l]);
      work[i] = -entry;
      total = multiply_add(high(entry), high(entry) * high(reciprocals[i]), total);
    }
    diagonal[j] = total;
  }
}

// x' gram^-1 x
template <class T>
Vec inverse_form(const T* factor, const T* reciprocals, Index p, const T* x, T* work) {
  Vec total{};
  for (Index i = 0; i < p; ++i) {
    T entry = x[i];
    for (Index l = 0; l < i; ++l) entry = plus_product(entry, factor[start(i) + l], work[l]);
    work[i] = -entry;
    total = multiply_add(high(entry), high(entry) * high(reciprocals[i]), total);
  }
  return total;
}

}  // namespace

SmallFits::SmallFits(const Columns& columns, const RunningSums& layout, int parts,
                     const FitTable& table)
    : columns_(columns),
      layout_(layout),
      table_(table),
      parts_(parts),
      coefficients_(columns.predictors + table.intercept),
      slots_(Buffer<double>::zeros(parts * kLanes * layout.length())),
      lanes_(parts * layout.length()),
      sizes_(columns.count()),
      results_((2 * coefficients_ + 1) * columns.targets + columns.count()),
      plain_(start(columns.count()) + 5 * columns.count()),
      extended_(plain_.size()) {}

void SmallFits::refuse(Index fit, Index rows, Status status) const {
  const Index targets = columns_.targets, count = coefficients_ * targets;
  std::fill_n(table_.coef + fit * count, count, kNaN);
  std::fill_n(table_.stderrs + fit * count, count, kNaN);
  std::fill_n(table_.r2 + fit * targets, targets, kNaN);
  if (table_.anchors) std::fill_n(table_.anchors + fit * columns_.count(), columns_.count(), kNaN);
  table_.rows[fit] = rows;
  table_.status[fit] = status;
}

void SmallFits::add(Index fit, const double* first, const double* second, Index least_rows) {
  const Index at = layout_.rows_at();
  const auto rows = static_cast<Index>(first[at] + (second ? second[at] : 0));
  if (rows < std::max(least_rows, coefficients_))
    return refuse(fit, rows, rows ? Status::too_short : Status::no_rows);
  table_.rows[fit] = rows;

  // Starting from the heavier part keeps the offset of the mean small beside the spread.
  if (second && second[layout_.weight_at()] > first[layout_.weight_at()]) std::swap(first, second);
  layout_.copy(first, slot(0, waiting_));
  if (parts_ == 2)
    second ? layout_.copy(second, slot(1, waiting_)) : layout_.clear(slot(1, waiting_));
  fits_[waiting_++] = fit;
  if (waiting_ == kLanes) flush();
}

void SmallFits::transpose_slots(Index from, Index to) {
  const Index length = layout_.length();
  for (int part = 0; part < parts_; ++part) {
    const double* slots = slot(part, 0);
    Vec* lanes = lanes_.data() + part * length;
    for (Index i = from; i < to; i += kLanes) {
      Vec square[kLanes];
      unroll<kLanes>([&](auto r)
                         LINFAST_INLINE_LAMBDA { square[r] = load(slots + r * length + i); });
      transpose(square);
      unroll<kLanes>([&](auto c) LINFAST_INLINE_LAMBDA { lanes[i + c] = square[c]; });
    }
  }
}

void SmallFits::flush() {
  const int count = std::exchange(waiting_, 0);
  Bits open{};
  for (int lane = 0; lane < count; ++lane) open[lane] = -1;
  const auto settle = [&](const Verdict& verdict) {
    for (int lane = 0; lane < count; ++lane) {
      if (!open[lane]) continue;
      if (verdict.solved[lane]) write(lane);
      if (verdict.collinear[lane]) refuse(fits_[lane], table_.rows[fits_[lane]], Status::collinear);
    }
    open &= ~(verdict.solved | verdict.collinear);
  };
  if (count == 0) return;
  const Index low_halves = layout_.length() - layout_.low();
  transpose_slots(0, low_halves);
  settle(solve<Vec>());
  if (!any(open)) return;
  transpose_slots(low_halves, layout_.length());
  settle(solve<Pair>());
  for (int lane = 0; lane < count; ++lane)
    if (open[lane]) solve_by_factor(lane);
}

// The cross-products of all the parts: about their mean if there is an intercept, else about zero.
// The offsets are the means less the first part's origin.
template <class T>
void SmallFits::centre(T* gram, T* means, T* offsets, T& weight) {
  const Index size = columns_.count(), low = layout_.low();
  const auto get = [&](const Vec* sum) LINFAST_INLINE_LAMBDA {
    if constexpr (std::is_same_v<T, Vec>) {
      return *sum;
    } else {
      return T(sum[0], sum[low]);
    }
  };
  const Vec *first = lanes_.data(), *totals = first + layout_.at(size, 0);
  weight = get(totals + size);
  const T reciprocal = T(splat(1)) / weight;
  for (Index i = 0; i < size; ++i) {
    const Vec* sums = first + layout_.at(i, 0);
    const T total = get(totals + i);
    offsets[i] = total * reciprocal;
    for (Index j = 0; j <= i; ++j)
      gram[start(i) + j] = plus_product(get(sums + j), -total, offsets[j]);
    sizes_[i] = sums[i];
  }

  if (parts_ == 2) {
    const Vec* second = first + layout_.length();
    totals = second + layout_.at(size, 0);
    const T added = get(totals + size), share = added / (weight + added), pull = weight * share;
    const T per_weight = T(splat(1)) / (added + T(keep(high(added) == 0, splat(1))));
    T *own = means, *gaps = offsets + size;
    for (Index i = 0; i < size; ++i) {
      const Vec* sums = second + layout_.at(i, 0);
      const T total = get(totals + i);
      own[i] = total * per_weight;
      gaps[i] = (T(second[i]) - T(first[i])) + (own[i] - offsets[i]);
      const T pulled = pull * gaps[i];
      for (Index j = 0; j <= i; ++j) {
        T& entry = gram[start(i) + j];
        entry = plus_product(entry + plus_product(get(sums + j), -total, own[j]), pulled, gaps[j]);
      }
      offsets[i] = plus_product(offsets[i], share, gaps[i]);
      sizes_[i] += sums[i] + high(pulled) * high(gaps[i]);
    }
    weight += added;
  }

  for (Index i = 0; i < size; ++i) {
    means[i] = T(first[i]) + offsets[i];
    if (table_.intercept) continue;
    const T total = weight * means[i];
    for (Index j = 0; j <= i; ++j)
      gram[start(i) + j] = plus_product(gram[start(i) + j], total, means[j]);
    sizes_[i] += high(total) * high(means[i]);
  }
}

template <class T>
SmallFits::Verdict SmallFits::solve() {
  constexpr bool kPlain = std::is_same_v<T, Vec>;
  const Index p = columns_.predictors, targets = columns_.targets, size = p + targets;
  const bool intercept = table_.intercept;
  T* gram = std::get<T*>(std::tuple(plain_.data(), extended_.data()));
  T *means = gram + start(size), *offsets = means + size, *work = offsets + size,
    *reciprocals = work + size, *inverse = reciprocals + size;
  T weight;
  centre(gram, means, offsets, weight);
  Vec rows = lanes_[layout_.rows_at()];
  if (parts_ == 2) rows += lanes_[layout_.length() + layout_.rows_at()];

  const Bits positive = factorise(gram, p, size, reciprocals, work);
  invert_diagonal(gram, reciprocals, p, inverse, work);
  const Vec intercept_variance =
      intercept ? 1 / high(weight) + inverse_form(gram, reciprocals, p, means, work) : Vec{};

  Bits in_range = mask(high(weight) > kSmallestSafe) & mask(high(weight) < kLargestSafe);
  Bits has_constant{};
  Vec inflation = splat(1), noise{};
  for (Index j = 0; j < size; ++j) {
    const Vec mean = high(means[j]), uncentred = sizes_[j] + high(weight) * mean * mean;
    const Bits constant =
        mask(sizes_[j] == 0) & (mask(uncentred > kSmallestSafe) | mask(mean == 0));
    in_range &= mask(uncentred < kLargestSafe) & (mask(sizes_[j] > kSmallestSafe) | constant);
    if (j >= p) continue;
    has_constant |= constant;
    const double stored = 16 * columns_.roundoff[j] * columns_.roundoff[j];
    inflation += high(inverse[j]) * sizes_[j];
    noise += high(inverse[j]) * (stored * uncentred + (0x1p-96 + summing_noise(rows)) * sizes_[j]);
  }
  Bits solved = in_range & positive & mask(noise < kSafeNoise);
  if (kPlain) solved &= mask(inflation < kMagnification);

  const Vec freedom = rows - static_cast<double>(coefficients_);
  Vec *coef = results_.data(), *stderrs = coef + coefficients_ * targets,
      *r2 = stderrs + coefficients_ * targets, *anchors = r2 + targets;
  for (Index j = 0; j < p; ++j) anchors[j] = intercept ? lanes_[j] : Vec{};
  for (Index t = 0; t < targets; ++t) {
    const Index y = p + t;
    const T* row = gram + start(y);
    T *slopes = work, explained = Vec{}, level = means[y], anchor = means[y];
    Vec terms = sizes_[y];
    for (Index j = p - 1; j >= 0; --j) {
      T slope = row[j];
      for (Index i = j + 1; i < p; ++i) slope = plus_product(slope, -gram[start(i) + j], slopes[i]);
      slopes[j] = slope;
      explained = plus_product(explained, row[j] * gram[start(j) + j], row[j]);
      level = plus_product(level, -slope, means[j]);
      anchor = plus_product(anchor, -slope, offsets[j]);
      terms += high(slope) * (high(slope) * sizes_[j]);
      solved &= mask(sizes_[y] != 0) | mask(high(slope) == 0);  // else y's squares underflowed
    }
    Vec residual = high(row[y] - explained);
    if (kPlain) solved &= mask(kMagnification * residual >= terms);
    residual = keep(mask(residual > summing_noise(rows) * terms) & mask(freedom > 0), residual);
    r2[t] = high(explained) / (high(explained) + residual);
    anchors[y] = intercept ? high(anchor) : Vec{};

    const Vec sigma = square_root(residual / freedom), error = square_root(inflation * terms);
    const auto put = [&](Index c, Vec value, Vec variance) LINFAST_INLINE_LAMBDA {
      const Vec root = square_root(variance);
      coef[c * targets + t] = value + 0.0;  // no negative zero
      stderrs[c * targets + t] = sigma * root;
      const Vec magnitude = from_bits(bits(value) & std::numeric_limits<std::int64_t>::max());
      if (kPlain) solved &= mask(error * root <= kMagnification * magnitude);
    };
    if (intercept) put(0, high(level), intercept_variance);
    for (Index j = 0; j < p; ++j) put(j + intercept, high(slopes[j]), high(inverse[j]));
  }
  return {solved, in_range & has_constant};
}

void SmallFits::write(int lane) {
  const Index fit = fits_[lane], targets = columns_.targets;
  const Vec* from = results_.data();
  const auto put = [&](double* table, Index count) {
    for (Index i = 0; i < count; ++i) table[fit * count + i] = (*from++)[lane];
  };
  put(table_.coef, coefficients_ * targets);
  put(table_.stderrs, coefficients_ * targets);
  put(table_.r2, targets);
  if (table_.anchors) put(table_.anchors, columns_.count());
  table_.status[fit] = Status::ok;
}

void SmallFits::solve_by_factor(int lane) try {
  const Index fit = fits_[lane], rows = table_.rows[fit];
  const Index p = columns_.predictors, targets = columns_.targets;
  Moments moments = layout_.moments(slot(0, lane));
  if (parts_ == 2) moments = merge(moments, layout_.moments(slot(1, lane)));
  for (Index j = 0; j < p + targets; ++j) {
    const double squares = moments.uncentred_squares(j);
    for (Index i = 0; i < p && moments.centred->at(j, j).hi == 0; ++i)
      if (sizes_[j][lane] == 0 && moments.centred->at(i, j).hi != 0)
        return refuse(fit, rows, Status::out_of_range);
    const double summed =
        squares > 0 ? summing_noise(static_cast<double>(rows)) * sizes_[j][lane] / squares : 0;
    moments.roundoff[j] = std::hypot(columns_.roundoff[j], std::sqrt(summed) / 4);
  }
  const LeastSquares solved(moments, table_.intercept, {.collinear = Collinear::drop});
  if (!solved.has_full_rank()) return refuse(fit, rows, Status::collinear);

  const LinearModel& model = solved.model();
  const Symmetric inverse = solved.inverse(1).covariance.about(std::vector<double>(p)).matrix;
  Vec *coef = results_.data(), *stderrs = coef + coefficients_ * targets,
      *r2 = stderrs + coefficients_ * targets, *anchors = r2 + targets;
  for (Index j = 0; j < p; ++j) anchors[j] = splat(model.centre[j]);
  for (Index t = 0; t < targets; ++t) {
    const double residual = solved.residual_squares()[t], explained = solved.explained_squares()[t];
    const double sigma = std::sqrt(residual / static_cast<double>(rows - coefficients_));
    for (Index c = 0; c < coefficients_; ++c) {
      const Index j = c - table_.intercept, place = j < 0 ? p : j;
      coef[c * targets + t] = splat((j < 0 ? model.intercept(t) : model.slopes[t][j]).hi + 0.0);
      stderrs[c * targets + t] = splat(sigma * std::sqrt(inverse.at(place, place).hi));
    }
    r2[t] = splat(explained / (explained + residual));
    anchors[p + t] = splat(model.levels[t].hi);
  }
  write(lane);
} catch (const DataError&) {
  refuse(fits_[lane], table_.rows[fits_[lane]], Status::out_of_range);
}

}  // namespace linfast
