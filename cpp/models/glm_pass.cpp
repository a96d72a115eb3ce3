#include "models/glm_pass.hpp"

#include <limits>

#include "base/errors.hpp"
#include "moments/scan.hpp"

namespace linfast {

// Each tile's totals are kept until they can be added in order, so a long batch goes in parts.
void GlmPass::add(const Batch& batch, int threads) {
  constexpr Index kPartRows = 1 << 20;
  for (Index first = 0; first < batch.rows; first += kPartRows) {
    try {
      add_part(slice(batch, first, std::min(kPartRows, batch.rows - first)), threads);
    } catch (DataError& error) {
      if (error.row != DataError::kNoRow) error.row += first;
      throw;
    } catch (OutsideFamily& fault) {
      fault.row += first;
      throw;
    }
  }
}

void GlmPass::add_part(const Batch& batch, int threads) {
  const GlmForm form(family, model, batch);
  const Index tile_rows =
      Scan::tile_rows(batch, Scan::Cost::quadratic, precision.value_or(Precision::plain));
  struct OfTile {
    GlmTotals totals;
    Index present;
  };
  std::vector<OfTile> tiles(divide_up(batch.rows, tile_rows));
  const auto step = [&](Tile& tile) {
    GlmTotals of_tile;
    if (surveys) form.survey(tile, null_level, dispersion, of_tile);
    of_tile += form.linearise(tile, working);
    tiles[tile.first_row / tile_rows] = {of_tile, tile.present};
  };

  if (precision) {
    Sums raw = sum_products(batch, form.shift().data(), *precision, threads, step);
    layout = batch.layout;
    try {
      if (raw.dense.at(batch.columns(), batch.columns()).hi != 0) {
        Moments part = centre(std::move(raw), form.shift(), batch);
        sums = sums ? merge(*sums, part) : std::move(part);
      }
    } catch (const DataError&) {  // the model is at fault, not the data
      totals.deviance = std::numeric_limits<double>::infinity();
    }
  } else {
    Scan(batch, form.shift().data(), {.cost = Scan::Cost::quadratic, .threads = threads})
        .run([&](const Scan::Visit& visit) { step(visit.read()); });
  }
  for (const OfTile& tile : tiles) {
    totals += tile.totals;
    rows += tile.present;
  }
}

void GlmPass::absorb(const GlmPass& other) {
  totals += other.totals;
  rows += other.rows;
  if (!other.sums) return;
  layout = other.layout;
  try {
    sums = sums ? merge(*sums, *other.sums) : *other.sums;
  } catch (const DataError&) {
    totals.deviance = std::numeric_limits<double>::infinity();
  }
}

std::optional<Moments> GlmPass::moments() const {
  if (!sums) return {};
  Moments result = layout.empty() ? *sums : arrange(*sums, layout, model.predictors());
  // The weights may leave a column constant away from its origin. What centring then leaves of its
  // squares must count as noise, even if its values are exact.
  for (Index j = 0; j < result.predictors; ++j) {
    const double removed = result.weight.hi * result.offset[j].hi * result.offset[j].hi;
    if (const double squares = result.uncentred_squares(j); squares > 0)
      result.roundoff[j] = std::max(result.roundoff[j], 0x1p-46 * std::sqrt(removed / squares));
  }
  return result;
}

}  // namespace linfast
