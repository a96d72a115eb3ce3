#include "moments/projection.hpp"

#include "kernels/rowwise.hpp"
#include "linalg/dense.hpp"
#include "moments/scan.hpp"

namespace linfast {

void Projection::operator+=(const Projection& other) {
  counts += other.counts;
  total += other.total;
  squares += other.squares;
  products.resize(other.products.size());
  column_squares.resize(other.column_squares.size());
  add_scaled(1.0, other.products.data(), products.data(), std::ssize(products));
  add_scaled(1.0, other.column_squares.data(), column_squares.data(), std::ssize(column_squares));
}

namespace {

// Adds to each column's and level's sum its values, or their squares, times `factors`.
template <bool Squared>
void add_columns(Tile& tile, std::span<const Term> terms, const double* factors, double* sums) {
  const Index rows = tile.padded_rows();
  for (Index j = 0; j < tile.data_columns(); ++j) {
    double* column = tile.column(j);
    for (Index i = 0; Squared && i < rows; ++i) column[i] *= column[i];
    *sums++ += dot(column, factors, rows);
  }
  for (Index t = 0; t < std::ssize(terms); sums += terms[t++].levels) {
    const double* values = tile.term(t);
    const std::int32_t* codes = terms[t].codes + tile.first_row;
    for (Index i = 0; i < tile.rows; ++i)
      if (factors[i] != 0) sums[codes[i]] += factors[i] * values[i] * (Squared ? values[i] : 1);
  }
}

}  // namespace

Projection project_rows(const Batch& batch, const Direction& direction, int threads) {
  const Vector coefficients(direction.coefficients.begin(), direction.coefficients.end());
  const Index dense = batch.columns(), size = std::ssize(coefficients);
  const auto start = [&](Index) {
    Projection part;
    part.products.resize(size);
    part.column_squares.resize(direction.with_column_squares ? size : 0);
    return part;
  };
  const auto step = [&](Projection& part, const Scan::Visit& visit) {
    Tile& tile = visit.read();
    const Index rows = tile.padded_rows();
    const double* scale = tile.scale();
    double *r = tile.scratch(0), *weighed = tile.scratch(1);
    linear_form(tile, batch.terms, std::span(coefficients).first(dense),
                coefficients.data() + dense, direction.constant, Precision::plain, r);
    for (Index i = 0; i < rows; i += kLanes) {
      const Vec root = load(scale + i), value = keep(root != 0, load(r + i)) * root;
      store(r + i, value);
      store(weighed + i, value * root);
    }
    part.counts += {tile.present, tile.dropped};
    part.total += dot(r, scale, rows);
    part.squares += dot(r, r, rows);
    add_columns<false>(tile, batch.terms, weighed, part.products.data());
    if (!direction.with_column_squares) return;
    for (Index i = 0; i < rows; ++i) weighed[i] = scale[i] * scale[i];
    add_columns<true>(tile, batch.terms, weighed, part.column_squares.data());
  };
  Projection total = start(0);
  Scan(batch, direction.shift.data(), {.cost = Scan::Cost::linear, .threads = threads})
      .run(start, step, [&](Projection&& part) { total += part; });
  return total;
}

}  // namespace linfast
