#include "moments/scan.hpp"

#include <bit>

namespace linfast {
namespace {

constexpr Index kWideColumns = 768;
constexpr Index kMaxTaskTiles = 128;     // bounds the rounding error of plain sums
constexpr Index kMinTaskWork = 3 << 19;  // multiply-adds: about 25 microseconds
constexpr Index kWantedTasks = 8;        // for a short batch
constexpr Index kBalancedTasks = 24;     // for a long one

}  // namespace

Index Scan::tile_rows(const Batch& batch, Cost cost, Precision precision) {
  if (!batch.runs.empty()) return Batch::kRunRows;
  const Index columns = batch.columns();
  const auto fitting = [&](Index values) { return values / (columns + 1) / 16 * 16; };
  if (cost == Cost::linear) return std::clamp<Index>(fitting(1 << 16), 16, 2048);
  // Extended sums lose a few bits along a tile. High powers need them, and a small batch has the
  // time for very short tiles.
  if (precision == Precision::extended && batch.expands() &&
      batch.rows * columns * columns <= 1 << 18)
    return 8;
  // A narrow tile and the memory prefetched for the next one stay in the L1 cache.
  return columns > kWideColumns ? 384 : std::max<Index>(fitting(1536), 256);
}

Scan::Scan(const Batch& batch, const double* shift, const Options& options)
    : batch_(batch), shift_(shift), options_(options) {
  const Index columns = batch.columns();
  const bool quadratic = options.cost == Cost::quadratic;
  tile_rows_ = tile_rows(batch, options.cost, options.precision);
  tiles_ = divide_up(batch.visited_rows(), tile_rows_ * options.tile_step);
  shares_tiles_ = quadratic && columns > kWideColumns;

  const Index row_work =
      (columns + 1 + 8 * std::ssize(batch.terms)) * (quadratic ? columns / 2 + 16 : 8);
  const Index worthwhile = tiles_ * tile_rows_ / divide_up(kMinTaskWork, row_work);
  const Index wanted = std::clamp(tiles_ / 24, kWantedTasks, kBalancedTasks);
  const Index for_balance =
      shares_tiles_ ? 1 : std::min<Index>(std::bit_floor<std::size_t>(worthwhile | 1), wanted);
  tasks_ = std::min(
      tiles_,
      std::max(divide_up(tiles_, quadratic ? kMaxTaskTiles : kMaxTaskTiles / 4), for_balance));
  if (options.most_tasks) tasks_ = std::min(tasks_, options.most_tasks);
}

Tile& Scan::Visit::read() const {
  if (!reader_)
    reader_.emplace(scan_.batch_, scan_.shift_, scan_.tile_rows_, scan_.options_.precision);
  reader_->lookahead().aim_at(next_row_);
  return reader_->read(first_row, threads);
}

}  // namespace linfast
