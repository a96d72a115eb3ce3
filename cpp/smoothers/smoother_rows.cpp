#include "smoothers/smoother_rows.hpp"

#include <stdexcept>

#include "base/errors.hpp"
#include "moments/scan.hpp"
#include "moments/shift.hpp"
#include "runtime/resources.hpp"

namespace linfast {

void RowCount::settle_origin(const Batch& batch) {
  if (batch.targets != 1 || !batch.terms.empty() || batch.predictors() < 1 ||
      batch.predictors() > kMaxDimensions || (present && batch.columns() != std::ssize(origin)))
    throw std::invalid_argument("a smoother needs a few numeric predictors and one target");
  if (present) return;
  const std::vector<Location> locations = sample_locations(batch);
  origin = choose_shifts(locations, Precision::extended, 1 << 20);  // these subtract exactly
  origin.back() = locations.back().centre;
}

Points::Points(Index count, Index dimension_count, bool weighted)
    : rows(count), dimensions(dimension_count) {
  for (Index j = 0; j < dimensions + 1 + weighted; ++j)
    std::fill_n(columns.emplace_back(rows + kPadding).data() + rows, kPadding, 0.0);
}

void PointCollector::add(const Batch& batch, int threads) {
  if (batch.rows == 0) return;
  count_.settle_origin(batch);
  const Index width = batch.columns();
  require_memory(16.0 * double(count_.present + batch.rows) * double(width + 2),
                 "Keeping the rows for a local smoother");
  Points part(batch.rows, width - 1, batch.weights.has_value());
  const Index tile_rows = Scan::tile_rows(batch, Scan::Cost::linear, Precision::plain);
  std::vector<Index> present(divide_up(batch.rows, tile_rows)), dropped(present.size());
  Scan(batch, count_.origin.data(), {Scan::Cost::linear, Precision::plain, threads})
      .run([&](const Scan::Visit& visit) {
        const Tile& tile = visit.read();
        for (Index j = 0; j < std::ssize(part.columns); ++j) {
          const double *from = tile.column(j), *scale = tile.scale();
          double* to = part.column(j) + tile.first_row;
          if (tile.unit_scale) {
            std::copy_n(from, tile.rows, to);
            continue;
          }
          for (Index i = 0; i < tile.rows; ++i)
            if (scale[i] != 0) *to++ = j == width ? from[i] * from[i] : from[i];
        }
        present[tile.first_row / tile_rows] = tile.present;
        dropped[tile.first_row / tile_rows] = tile.dropped;
      });

  part.rows = 0;
  for (Index t = 0; t < std::ssize(present); ++t) {
    if (part.rows != t * tile_rows)
      for (Buffer<double>& column : part.columns)
        std::memmove(&column[part.rows], &column[t * tile_rows], present[t] * sizeof(double));
    part.rows += present[t];
    count_.dropped += dropped[t];
  }
  for (Buffer<double>& column : part.columns)
    std::fill_n(&column[part.rows], Points::kPadding, 0.0);
  count_.present += part.rows;
  if (part.rows) parts_.push_back(std::move(part));
}

Points PointCollector::take() {
  std::vector<Points> parts = std::exchange(parts_, {});
  if (parts.empty()) throw std::invalid_argument("there are no rows");
  if (parts.size() == 1) return std::move(parts[0]);
  Points all(count_.present, parts[0].dimensions,
             std::any_of(parts.begin(), parts.end(), std::mem_fn(&Points::weighted)));
  Index done = 0;
  for (Points& part : parts) {
    for (Index j = 0; j < std::ssize(part.columns); ++j)
      std::copy_n(part.column(j), part.rows, all.column(j) + done);
    if (all.weighted() && !part.weighted())
      std::fill_n(all.columns.back().data() + done, part.rows, 1.0);
    done += part.rows;
    part = {};
  }
  return all;
}

void answer_rows(const Batch& batch, const std::vector<double>& origin, int threads, double* value,
                 double* variance, const Answer& answer) {
  if (batch.columns() + 1 != std::ssize(origin) || !batch.terms.empty())
    throw std::invalid_argument("the rows do not have the smoother's columns");
  // A query can cost as much as a pass over the training rows, so tasks are short.
  const Index tile_rows = std::clamp<Index>(batch.rows / 256 / 16 * 16, 16, 1024);
  const Index run = batch.rows > (1 << 18) && batch.columns() == 1 ? 4 : 1;
  std::vector<std::optional<Reader>> readers(threads);
  ordered_reduce(
      divide_up(batch.rows, tile_rows * run), threads,
      [&](Index task, int seat) {
        if (!readers[seat])
          readers[seat].emplace(batch, origin.data(), tile_rows, Precision::plain);
        const Index end = std::min(batch.rows, (task + 1) * run * tile_rows);
        for (Index row = task * run * tile_rows; row < end; row += tile_rows) {
          const Tile& tile = readers[seat]->read(row, 1);
          answer(tile.column(0), tile.stride(), tile.scale(), tile.rows, value + row,
                 variance ? variance + row : nullptr);
          for (Index i = 0; i < tile.rows; ++i)
            value[row + i] = tile.scale()[i] != 0 ? value[row + i] + origin.back() : kUndefined;
        }
        return true;
      },
      [](bool) {});
}

void require_squarable(double range, Index column) {
  if (!(range < 1e120)) throw DataError(Fault::too_large, DataError::kNoRow, column);
  if (range > 0 && range < 1e-120) throw DataError(Fault::too_small, DataError::kNoRow, column);
}

double refine_minimum(const std::function<double(double)>& score, double low, double best,
                      double high, double least, int steps) {
  constexpr double kSection = 0.3819660112501051;
  for (int step = 0; step < steps; ++step) {
    const bool above = high - best > best - low;
    const double place = best + kSection * ((above ? high : low) - best), found = score(place);
    if (found < least) {
      (above ? low : high) = best;
      best = place;
      least = found;
    } else {
      (above ? high : low) = place;
    }
  }
  return best;
}

}  // namespace linfast
