#include "kernels/rowwise.hpp"

namespace linfast {
namespace {

using Wide = DoubleDouble<Vec>;

template <class Sum>
LINFAST_INLINE Sum spread(Extended value) {
  if constexpr (std::is_same_v<Sum, Wide>) {
    return {splat(value.hi), splat(value.lo)};
  } else {
    return splat(value.hi);
  }
}

LINFAST_INLINE void add_product(Vec& total, Vec a, Vec x) { total = multiply_add(a, x, total); }
LINFAST_INLINE void add_product(Wide& total, Wide a, Vec x) {
  const Wide product = Wide::product(a.hi, x), sum = Wide::sum(total.hi, product.hi);
  total = {sum.hi, total.lo + multiply_add(a.lo, x, sum.lo + product.lo)};
}

LINFAST_INLINE Vec rounded(Vec total) { return total; }
LINFAST_INLINE Vec rounded(Wide total) { return total.hi + total.lo; }

// Calls f(first row, vectors) to cover the tile, `Most` vectors at a time while it can.
template <int Most, class F>
LINFAST_INLINE void for_row_runs(const Tile& tile, F f) {
  const Index rows = tile.padded_rows();
  Index i = 0;
  for (; i + Most * kLanes <= rows; i += Most * kLanes) f(i, std::integral_constant<int, Most>{});
  for (; i < rows; i += kLanes) f(i, std::integral_constant<int, 1>{});
}

// The entries of `table` at the codes of a vector of rows. Absent rows, whose value is zero, may
// have no level.
template <class Sum>
LINFAST_INLINE Sum gather(const Tile& tile, const Term& term, const Extended* table, Index i) {
  Wide entries{Vec{}};
  const std::int32_t* codes = term.codes + tile.first_row + i;
  for (int lane = 0; lane < std::min<Index>(kLanes, tile.rows - i); ++lane) {
    if (static_cast<std::uint32_t>(codes[lane]) >= term.levels) continue;
    entries.hi[lane] = table[codes[lane]].hi;
    entries.lo[lane] = table[codes[lane]].lo;
  }
  if constexpr (std::is_same_v<Sum, Wide>) {
    return entries;
  } else {
    return entries.hi;
  }
}

template <class Sum>
void linear_form_in(const Tile& tile, std::span<const Term> terms,
                    std::span<const Extended> coefficients, const Extended* levels,
                    Extended constant, double* out) {
  for_row_runs<4>(tile, [&](Index i, auto vectors) LINFAST_INLINE_LAMBDA {
    Sum total[vectors()];
    unroll<vectors>([&](auto v) LINFAST_INLINE_LAMBDA { total[v] = spread<Sum>(constant); });
    const double* x = tile.column(0) + i;
    for (const Extended& coefficient : coefficients) {
      const Sum a = spread<Sum>(coefficient);
      unroll<vectors>(
          [&](auto v) LINFAST_INLINE_LAMBDA { add_product(total[v], a, load(x + v * kLanes)); });
      x += tile.stride();
    }
    if constexpr (std::is_same_v<Sum, Wide>) {
      for (Index j = 0; tile.has_residues && j < std::ssize(coefficients); ++j)
        unroll<vectors>([&](auto v) LINFAST_INLINE_LAMBDA {
          total[v].lo += coefficients[j].hi * load(tile.residue(j) + i + v * kLanes);
        });
    }
    const Extended* table = levels;
    for (Index t = 0; t < std::ssize(terms); table += terms[t++].levels) {
      unroll<vectors>([&](auto v) LINFAST_INLINE_LAMBDA {
        add_product(total[v], gather<Sum>(tile, terms[t], table, i + v * kLanes),
                    load(tile.term(t) + i + v * kLanes));
      });
    }
    unroll<vectors>([&](auto v)
                        LINFAST_INLINE_LAMBDA { store(out + i + v * kLanes, rounded(total[v])); });
  });
}

// Calls finish(first row, sums) for each vector of rows. The last row and column of `a` stand for a
// column of ones.
template <class Sum, class Finish>
void quadratic_form_in(const Tile& tile, const Triangle<Extended>& a, Finish finish) {
  constexpr bool kWide = std::is_same_v<Sum, Wide>;
  constexpr int kVectors = kWide ? 2 : kRegisters / 8, kRowsOfA = kWide ? 1 : kRegisters / 8;
  const Index p = a.size() - 1;
  for_row_runs<kVectors>(tile, [&](Index i, auto vectors) LINFAST_INLINE_LAMBDA {
    Sum total[vectors()];
    unroll<vectors>([&](auto v) LINFAST_INLINE_LAMBDA { total[v] = spread<Sum>(a.at(p, p)); });
    const auto add_rows_of_a = [&](Index top, auto count) LINFAST_INLINE_LAMBDA {
      const Extended* row[count()];
      Sum inner[count()][vectors()];
      unroll<count>([&](auto r) LINFAST_INLINE_LAMBDA {
        row[r] = a.row(top + r);
        unroll<vectors>([&](auto v)
                            LINFAST_INLINE_LAMBDA { inner[r][v] = spread<Sum>(row[r][p]); });
      });
      const auto add_column = [&](Index j, auto rows) LINFAST_INLINE_LAMBDA {
        unroll<vectors>([&](auto v) LINFAST_INLINE_LAMBDA {
          const Vec x = load(tile.column(j) + i + v * kLanes);
          unroll<rows>([&](auto r) LINFAST_INLINE_LAMBDA {
            add_product(inner[r][v], spread<Sum>(row[r][j]), x);
          });
        });
      };
      unroll<count>([&](auto r) LINFAST_INLINE_LAMBDA {
        add_column(top + r, std::integral_constant<int, r + 1>{});
      });
      for (Index j = top + count; j < p; ++j) add_column(j, count);
      unroll<count>([&](auto r) LINFAST_INLINE_LAMBDA {
        unroll<vectors>([&](auto v) LINFAST_INLINE_LAMBDA {
          add_product(total[v], inner[r][v], load(tile.column(top + r) + i + v * kLanes));
        });
      });
    };
    Index top = 0;
    for (; top + kRowsOfA <= p; top += kRowsOfA)
      add_rows_of_a(top, std::integral_constant<int, kRowsOfA>{});
    for (; top < p; ++top) add_rows_of_a(top, std::integral_constant<int, 1>{});
    unroll<vectors>([&](auto v) LINFAST_INLINE_LAMBDA { finish(i + v * kLanes, total[v]); });
  });
}

}  // namespace

void linear_form(const Tile& tile, std::span<const Term> terms,
                 std::span<const Extended> coefficients, const Extended* levels, Extended constant,
                 Precision precision, double* out) {
  (precision == Precision::plain ? linear_form_in<Vec> : linear_form_in<Wide>)(tile, terms,
                                                                               coefficients, levels,
                                                                               constant, out);
}

QuadraticForm::QuadraticForm(const Triangle<Extended>& a, std::vector<Index> layout,
                             Index predictors, std::span<const Term> terms, Precision precision)
    : a_(a),
      layout_(std::move(layout)),
      terms_(terms),
      precision_(precision),
      dense_(predictors + 1) {
  const auto place = [&](Index j) { return j < predictors ? layout_[j] : a.size() - 1; };
  for (Index i = 0; i <= predictors; ++i)
    for (Index j = i; j <= predictors; ++j)
      dense_.row(i)[j] = a.at(place(i), place(j)) * (i == j ? 1.0 : 2.0);
}

Extended QuadraticForm::terms_part(const Tile& tile, Index row) const {
  const Index predictors = dense_.size() - 1;
  Extended total = 0.0;
  const Index* places = layout_.data() + predictors;
  for (Index t = 0; t < std::ssize(terms_); places += terms_[t++].levels) {
    const Index place = places[terms_[t].codes[tile.first_row + row]];
    if (place < 0) continue;
    Extended others = a_.at(place, a_.size() - 1);
    for (Index j = 0; j < predictors; ++j) others += a_.at(place, layout_[j]) * tile.column(j)[row];
    const Index* earlier = layout_.data() + predictors;
    for (Index u = 0; u < t; earlier += terms_[u++].levels)
      if (const Index other = earlier[terms_[u].codes[tile.first_row + row]]; other >= 0)
        others += a_.at(place, other) * tile.term(u)[row];
    const double value = tile.term(t)[row];
    total += (others * 2.0 + a_.at(place, place) * value) * value;
  }
  return total;
}

void QuadraticForm::apply(const Tile& tile, double* out) const {
  if (precision_ == Precision::plain && terms_.empty())
    return quadratic_form_in<Vec>(tile, dense_, [&](Index i, Vec total) { store(out + i, total); });
  quadratic_form_in<Wide>(tile, dense_, [&](Index i, Wide total) {
    store(out + i, rounded(total));
    for (int lane = 0; lane < kLanes && !terms_.empty(); ++lane)
      if (tile.scale()[i + lane] != 0)
        out[i + lane] =
            (Extended::sum(total.hi[lane], total.lo[lane]) + terms_part(tile, i + lane)).hi;
  });
}

}  // namespace linfast
