#include "moments/sparse.hpp"

#include <atomic>
#include <bit>
#include <limits>
#include <stdexcept>

#include "base/errors.hpp"
#include "moments/reader.hpp"
#include "moments/shift.hpp"
#include "runtime/parallel.hpp"

namespace linfast {
namespace {

constexpr Index kTileRows = 1024;
constexpr Index kMaxTasks = 16;
constexpr Index kTaskEntries = 1 << 16;

// Tasks are runs of whole tiles. Each has enough entries to pay for `cost` entries' worth of setup.
struct Tasks {
  Tasks(const SparseBatch& batch, Index cost)
      : rows(batch.rest.rows),
        count(std::bit_floor<std::size_t>(
            std::clamp<Index>((batch.entries() + rows) / (cost + kTaskEntries), 1, kMaxTasks))),
        each(round_up(divide_up(rows, count), kTileRows)) {}

  Index first(Index task) const { return std::min(rows, task * each); }

  Index rows, count, each;
};

// Runs work(), and renumbers a fault of the targets as a column of [X, y].
template <class Work>
decltype(auto) on_targets(const SparseBatch& batch, Work work) {
  try {
    return work();
  } catch (DataError& fault) {
    if (fault.column >= 0) fault.column += batch.predictors;
    throw;
  }
}

// Calls step(tile) for the rows [first, end) of the targets and weights.
template <class Step>
void for_tiles(const SparseBatch& batch, const double* shift, Precision precision, Index first,
               Index end, Step step) {
  if (first >= end) return;
  Reader reader(batch.rest, shift + batch.predictors, kTileRows, precision);
  for (Index row = first; row < end; row += kTileRows) {
    check_interrupt();
    step(on_targets(batch, [&]() -> Tile& { return reader.read(row, 1); }));
  }
}

// For a row that came out as not finite: returns if it is to be dropped, and otherwise throws.
template <class Matrix>
void check_entries(const Matrix& x, Index row, Missing missing) {
  bool has_missing = false;
  Index largest = x.starts[row];
  for (Index e = x.starts[row]; e < x.starts[row + 1]; ++e) {
    if (std::isinf(x.values[e])) throw DataError(Fault::infinite, row, x.columns[e]);
    if (std::isnan(x.values[e]) && missing == Missing::raise)
      throw DataError(Fault::missing, row, x.columns[e]);
    has_missing |= std::isnan(x.values[e]);
    if (std::abs(x.values[e]) > std::abs(x.values[largest])) largest = e;
  }
  if (!has_missing)
    throw DataError(Fault::too_large, row, largest < x.starts[row + 1] ? x.columns[largest] : 0);
}

// The part of r that the constant and the targets make up.
const double* offsets(Tile& tile, const Direction& direction, Index predictors) {
  double* r = tile.scratch(0);
  std::fill_n(r, tile.rows, direction.constant);
  for (Index t = 0; t < tile.data_columns(); ++t)
    for (Index i = 0; i < tile.rows; ++i)
      r[i] += direction.coefficients[predictors + t] * tile.column(t)[i];
  return r;
}

// Jumping about the columns keeps the processor too busy to read ahead in the entries by itself.
template <class T>
LINFAST_INLINE void read_ahead(const T* array, Index first, Index end) {
  constexpr Index kBytes = 2048, kSize = sizeof(T);
  for (Index at = first * kSize; at < end * kSize; at += kCacheLine)
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(array) + at + kBytes));
}

// A column's coefficient and its sum share a cache line, so an entry misses the cache only once.
struct Slot {
  double coefficient, product;
};

// `General` allows for shifts and the columns' squares.
template <bool General, class Matrix>
void project_tile(const Matrix x, const SparseBatch& batch, const Direction& direction, Tile& tile,
                  Slot* slots, Projection& part) {
  constexpr Index kAhead = 48;  // entries
  const Index p = batch.predictors, last = x.starts[batch.rest.rows] - 1;
  const double* offset = offsets(tile, direction, p);
  const bool with_squares = General && direction.with_column_squares;
  const auto value = [&](Index e) -> double {
    return General ? x.values[e] - direction.shift[x.columns[e]] : x.values[e];
  };
  part.counts += {tile.present, tile.dropped};
  double total = 0, squares = 0;
  for (Index i = 0; i < tile.rows; ++i) {
    const double weight = tile.scale()[i] * tile.scale()[i];
    if (tile.scale()[i] == 0) continue;
    const Index row = tile.first_row + i, first = x.starts[row], end = x.starts[row + 1];
    read_ahead(x.values, first, end);
    read_ahead(x.columns, first, end);
    const auto* later = x.columns + (end + kAhead <= last ? kAhead : 0);
    double r = offset[i];
    for (Index e = first; e < end; ++e) {
      __builtin_prefetch(slots + later[e], 1);
      r += value(e) * slots[x.columns[e]].coefficient;
    }
    if (!std::isfinite(r)) {
      check_entries(x, row, batch.rest.missing);
      part.counts += {-1, 1};
      continue;
    }
    const double weighed = weight * r;
    total += weighed;
    squares += weighed * r;
    for (Index e = first; e < end; ++e) slots[x.columns[e]].product += weighed * value(e);
    for (Index t = 0; t < tile.data_columns(); ++t)
      slots[p + t].product += weighed * tile.column(t)[i];
    if (!with_squares) continue;
    for (Index e = first; e < end; ++e)
      part.column_squares[x.columns[e]] += weight * value(e) * value(e);
    for (Index t = 0; t < tile.data_columns(); ++t)
      part.column_squares[p + t] += weight * tile.column(t)[i] * tile.column(t)[i];
  }
  part.total += total;
  part.squares += squares;
}

// Adds the tile's rows to those rows of the matrix whose number is `share` modulo `shares`, a power
// of two. Each sum then takes its terms in the order of the data, however many shares there are.
template <class Matrix>
void add_products(const Matrix x, const SparseBatch& batch, const double* shift, const Tile& tile,
                  Index share, Index shares, Symmetric& sums, Counts& counts) {
  std::vector<Index> columns(sums.size());
  Vector values(sums.size());
  counts += {tile.present, tile.dropped};
  for (Index i = 0; i < tile.rows; ++i) {
    const double scale = tile.scale()[i];
    if (scale == 0) continue;
    const Index row = tile.first_row + i;
    Index count = 0;
    bool finite = true;
    const auto take = [&](Index column, Extended value) {
      columns[count] = column;
      values[count++] = batch.rest.weights ? value * scale : value;
    };
    for (Index e = x.starts[row]; e < x.starts[row + 1]; ++e) {
      finite &= std::isfinite(x.values[e]);
      take(x.columns[e], Extended::sum(x.values[e], -shift[x.columns[e]]));
    }
    if (!finite) {
      check_entries(x, row, batch.rest.missing);
      counts += {-1, 1};
      continue;
    }
    for (Index t = 0; t < tile.data_columns(); ++t)
      take(batch.predictors + t, {tile.column(t)[i], tile.has_residues ? tile.residue(t)[i] : 0});
    take(sums.size() - 1, 1.0);
    if (batch.rest.weights && share == 0) counts.log_weights += 2 * std::log(scale);
    for (Index a = 0; a < count; ++a) {
      if ((columns[a] & (shares - 1)) != share) continue;
      Extended* to = sums.row(columns[a]);
      const Extended left = values[a];
      for (Index b = a; b < count; ++b) to[columns[b]] += left * values[b];
    }
  }
}

bool has_weight(const Batch& batch, Index row) {
  return !batch.weights || read_value(*batch.weights, row, 0) > 0;
}

// For each full column, and each target, a typical value.
std::vector<double> sparse_shifts(const SparseBatch& batch) {
  std::vector<double> shifts(batch.predictors);
  const std::vector<Index> full = full_columns(batch);
  std::visit(
      [&](const auto& x) {
        for (const Index column : full) {
          for (Index row = 0; row < batch.rest.rows; ++row) {
            if (!has_weight(batch.rest, row)) continue;
            const auto* found =
                std::lower_bound(x.columns + x.starts[row], x.columns + x.starts[row + 1], column);
            if (!std::isfinite(x.values[found - x.columns])) continue;
            shifts[column] = x.values[found - x.columns];
            break;
          }
        }
      },
      batch.x);
  for (const Location& location : sample_locations(batch.rest)) shifts.push_back(location.centre);
  return shifts;
}

}  // namespace

Index SparseBatch::entries() const {
  return std::visit([&](const auto& m) -> Index { return m.starts[rest.rows] - m.starts[0]; }, x);
}

bool is_canonical(const SparseBatch& batch, Index stored, int threads) {
  const Tasks tasks(batch, 0);
  std::atomic<bool> canonical = true;
  const auto check = [&](const auto& x, Index task) {
    bool increasing = true, inside = true;
    for (Index row = tasks.first(task); row < tasks.first(task + 1) && inside; ++row) {
      const Index first = x.starts[row], end = x.starts[row + 1];
      inside = 0 <= first && first <= end && end <= stored;
      if (!inside) break;
      Index before = -1;
      for (Index e = first; e < end; before = x.columns[e++]) {
        increasing &= x.columns[e] > before;
        inside &=
            static_cast<std::size_t>(x.columns[e]) < static_cast<std::size_t>(batch.predictors);
      }
    }
    if (!inside) throw std::invalid_argument("The sparse matrix has an index out of range.");
    if (!increasing) canonical = false;
  };
  parallel_for(tasks.count, threads, [&](Index task, int) {
    std::visit([&](const auto& x) { check(x, task); }, batch.x);
  });
  return canonical;
}

std::vector<Index> full_columns(const SparseBatch& batch) {
  std::optional<std::vector<Index>> full;
  std::vector<Index> common;
  std::visit(
      [&](const auto& x) {
        for (Index row = 0; row < batch.rest.rows && !(full && full->empty()); ++row) {
          if (!has_weight(batch.rest, row)) continue;
          const auto *first = x.columns + x.starts[row], *end = x.columns + x.starts[row + 1];
          if (!full) full.emplace(first, end);
          common.clear();
          std::set_intersection(full->begin(), full->end(), first, end, std::back_inserter(common));
          full->swap(common);
        }
      },
      batch.x);
  return full.value_or(common);
}

Moments sparse_moments(const SparseBatch& batch, int threads) {
  // `centre` takes the shape and the types of the columns from a batch.
  Batch shape = batch.rest;
  const bool single = std::visit([](const auto& x) { return sizeof(*x.values) == 4; }, batch.x);
  shape.blocks.insert(shape.blocks.begin(), {.type = single ? Type::float32 : Type::float64,
                                             .columns = batch.predictors});
  require_memory_for(shape.columns());
  std::vector<double> shifts = sparse_shifts(batch);
  Sums sums{{}, Symmetric(shape.columns() + 1), {}};
  const Index shares =
      batch.entries() < kTaskEntries ? 1 : std::bit_floor<std::size_t>(std::min(threads, 16));
  constexpr Index kRoundRows =
      16 * kTileRows;  // the threads meet between rounds, to be interrupted
  for (Index first = 0; first < batch.rest.rows; first += kRoundRows) {
    const Index end = std::min(first + kRoundRows, batch.rest.rows);
    parallel_for(shares, threads, [&](Index share, int) {
      Counts counts;
      for_tiles(batch, shifts.data(), Precision::extended, first, end, [&](Tile& tile) {
        std::visit(
            [&](const auto& x) {
              add_products(x, batch, shifts.data(), tile, share, shares, sums.dense, counts);
            },
            batch.x);
      });
      if (share == 0) sums.counts += counts;
    });
  }
  return centre(std::move(sums), std::move(shifts), shape);
}

Projection project_rows(const SparseBatch& batch, const Direction& direction, int threads) {
  const Index size = std::ssize(direction.coefficients);
  const bool general =
      direction.with_column_squares ||
      std::any_of(direction.shift.begin(), direction.shift.begin() + batch.predictors,
                  [](double shift) { return shift != 0; });
  const Tasks tasks(batch, 16 * size);
  const auto run_task = [&](Index task, int) {
    Projection part;
    part.column_squares.resize(direction.with_column_squares ? size : 0);
    Buffer<Slot> slots(size);
    for (Index j = 0; j < size; ++j) slots[j] = {direction.coefficients[j], 0};
    for_tiles(batch, direction.shift.data(), Precision::plain, tasks.first(task),
              tasks.first(task + 1), [&](Tile& tile) {
                std::visit(
                    [&](const auto& x) {
                      general ? project_tile<true>(x, batch, direction, tile, slots.data(), part)
                              : project_tile<false>(x, batch, direction, tile, slots.data(), part);
                    },
                    batch.x);
              });
    part.products.resize(size);
    for (Index j = 0; j < size; ++j) part.products[j] = slots[j].product;
    return part;
  };
  Projection total;
  ordered_reduce(tasks.count, threads, run_task, [&](Projection&& part) { total += part; });
  return total;
}

void evaluate_rows(const SparseBatch& batch, const Direction& direction, int threads, double* out) {
  const Tasks tasks(batch, 0);
  const auto evaluate_tile = [&](const auto& x, Tile& tile) {
    const double* offset = offsets(tile, direction, batch.predictors);
    for (Index i = 0, row = tile.first_row; i < tile.rows; ++i, ++row) {
      read_ahead(x.values, x.starts[row], x.starts[row + 1]);
      read_ahead(x.columns, x.starts[row], x.starts[row + 1]);
      double r = offset[i];
      for (Index e = x.starts[row]; e < x.starts[row + 1]; ++e)
        r += (x.values[e] - direction.shift[x.columns[e]]) * direction.coefficients[x.columns[e]];
      if (!std::isfinite(r)) check_entries(x, row, batch.rest.missing);
      out[row] = tile.scale()[i] != 0 ? r : std::numeric_limits<double>::quiet_NaN();
    }
  };
  parallel_for(tasks.count, threads, [&](Index task, int) {
    for_tiles(
        batch, direction.shift.data(), Precision::plain, tasks.first(task), tasks.first(task + 1),
        [&](Tile& tile) { std::visit([&](const auto& x) { evaluate_tile(x, tile); }, batch.x); });
  });
}

}  // namespace linfast
