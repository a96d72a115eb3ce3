// Passes over rows whose predictors are in compressed sparse row form.
#pragma once

#include <variant>

#include "moments/moments.hpp"
#include "moments/projection.hpp"

namespace linfast {

template <class Value, class Place>
struct Compressed {
  const Value* values;
  const Place* columns;  // increasing within a row
  const Place* starts;   // of each row, and then the end
};

struct SparseBatch {
  std::variant<Compressed<double, std::int32_t>, Compressed<double, std::int64_t>,
               Compressed<float, std::int32_t>, Compressed<float, std::int64_t>>
      x;
  Index predictors;
  Batch rest;  // the targets and the weights

  Index entries() const;
};

// Whether the columns of each row increase. Throws if a place lies outside the matrix or its
// `stored` values. The other functions take only batches for which this holds.
bool is_canonical(const SparseBatch& batch, Index stored, int threads);

// The columns that are stored in every row that has weight. Only these can lie far from zero
// beside their spread, and only these may be shifted.
std::vector<Index> full_columns(const SparseBatch& batch);

// In extended sums. A row costs the square of its number of entries.
Moments sparse_moments(const SparseBatch& batch, int threads);

Projection project_rows(const SparseBatch& batch, const Direction& direction, int threads);

// Writes r for each row, or NaN if it has a missing value.
void evaluate_rows(const SparseBatch& batch, const Direction& direction, int threads, double* out);

}  // namespace linfast
