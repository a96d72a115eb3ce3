#include "moments/records.hpp"

#include <stdexcept>
#include <string>

#include "base/errors.hpp"
#include "moments/scan.hpp"

namespace linfast {
namespace {

// The record's place, or -1, for each of the batch's columns and then each level of each term.
std::vector<Index> places_of(const Columns& columns, const Batch& batch) {
  std::vector<Index> places = layout_of(batch, columns.predictors);
  if (batch.targets != columns.targets)
    throw std::invalid_argument("the batch has other columns than the model");
  for (Index t = 0; t < columns.targets; ++t)
    places.insert(places.begin() + batch.predictors() + t, columns.predictors + t);
  return places;
}

// Entry j of each record comes from sources[j], or is fill[j] if that is null.
void transpose_into(const std::vector<const double*>& sources, const std::vector<double>& fill,
                    Index rows, double* records, Index stride) {
  for (Index j = 0; j < std::ssize(sources); j += kLanes) {
    for (Index i = 0; i < rows; i += kLanes) {
      Vec square[kLanes];
      unroll<kLanes>([&](auto c) LINFAST_INLINE_LAMBDA {
        square[c] = sources[j + c] ? load(sources[j + c] + i) : splat(fill[j + c]);
      });
      transpose(square);
      unroll<kLanes>(
          [&](auto r) LINFAST_INLINE_LAMBDA { store(records + (i + r) * stride + j, square[r]); });
    }
  }
}

void write_records(const Columns& columns, const Batch& batch, const std::vector<Index>& places,
                   const Tile& tile, double* records, Index stride) {
  const Index length = columns.record_length;
  const bool residues = tile.has_residues && stride > length;
  std::vector<const double*> sources(residues ? 2 * length : length);
  std::vector<double> fill(sources.size());
  for (Index j = 0; j < tile.data_columns(); ++j) {
    if (places[j] < 0) continue;
    sources[places[j]] = tile.column(j);
    if (residues) sources[length + places[j]] = tile.residue(j);
  }
  fill[columns.one()] = 1;
  sources[columns.scale()] = tile.scale();
  fill[columns.has_residues()] = residues;
  transpose_into(sources, fill, tile.rows, records, stride);

  const Index* levels = places.data() + tile.data_columns();
  for (Index t = 0; t < tile.terms(); levels += batch.terms[t++].levels) {
    const std::int32_t* codes = batch.terms[t].codes + tile.first_row;
    for (Index i = 0; i < tile.rows; ++i)
      if (tile.scale()[i] != 0 && levels[codes[i]] >= 0)
        records[i * stride + levels[codes[i]]] = tile.term(t)[i];
  }
}

}  // namespace

Columns::Columns(Index predictor_count, Index target_count)
    : predictors(predictor_count),
      targets(target_count),
      record_length(round_up(count() + 3, kLanes)) {
  if (count() > kMost)
    throw std::length_error("X and y have " + std::to_string(count()) +
                            " columns, but a fit for each group or window takes at most " +
                            std::to_string(kMost) + ". Leave some out, or call ols on each.");
  roundoff.resize(count());
}

void Columns::admit(const Batch& batch) {
  const std::vector<Index> places = places_of(*this, batch);
  auto place = places.begin();
  const auto note = [&](Index count, double stored) {
    for (; count > 0; --count, ++place)
      if (*place >= 0) roundoff[*place] = std::max(roundoff[*place], stored);
  };
  for (const Block& block : batch.blocks) note(block.columns, block.roundoff());
  for (const Term& term : batch.terms) note(term.levels, term.values ? term.values->roundoff() : 0);
}

Index Records::read(const Columns& columns, const Batch& whole, Index first_row, Index rows,
                    int threads) {
  const Batch batch = slice(whole, first_row, rows);
  const std::vector<Index> places = places_of(columns, batch);
  const bool exact = std::ranges::any_of(batch.blocks, &Block::exceeds_double);
  rows_ = rows;
  stride_ = columns.record_length * (exact ? 2 : 1);
  if (const Index size = round_up(rows, kLanes) * stride_; size > values_.size())
    values_ = Buffer<double>(size);

  const std::vector<double> no_shift(batch.columns());
  Index dropped = 0;
  try {
    Scan(batch, no_shift.data(),
         {Scan::Cost::quadratic, exact ? Precision::extended : Precision::plain, threads})
        .run([](Index) { return Index{0}; },
             [&](Index& part, const Scan::Visit& visit) {
               const Tile& tile = visit.read();
               part += tile.dropped;
               write_records(columns, batch, places, tile,
                             values_.data() + tile.first_row * stride_, stride_);
             },
             [&](Index part) { dropped += part; });
  } catch (DataError& error) {
    error.row += first_row;
    throw;
  }
  return dropped;
}

}  // namespace linfast
