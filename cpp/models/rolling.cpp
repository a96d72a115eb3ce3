#include "models/rolling.hpp"

#include <atomic>
#include <string>

#include "models/small_fits.hpp"
#include "runtime/parallel.hpp"
#include "runtime/resources.hpp"

namespace linfast {
namespace {

constexpr Index kBlock = 256;  // rows
constexpr Index kAhead = 8;

// What the tasks share.
struct Series {
  // A task may be long, so it looks now and then whether the work has been interrupted.
  bool goes_on() const {
    try {
      check_interrupt();
    } catch (...) {
      stopped = true;
      throw;
    }
    return !stopped;
  }

  // Within groups, neither the rows nor their fits lie side by side.
  void fetch_ahead(Index place, const FitTable& table, Index values) const {
    if (place + kAhead >= windows.size()) return;
    const Index row = windows.row(place + kAhead);
    __builtin_prefetch(records[row]);
    __builtin_prefetch(table.coef + row * values, 1);
    __builtin_prefetch(table.stderrs + row * values, 1);
  }

  const double* record(Index place) const { return records[windows.row(place)]; }

  const RunningSums& layout;
  const Windows& windows;
  Buffer<const double*> records;  // of each row
  mutable std::atomic<bool> stopped = false;
};

// The sums from any earlier place up to a pivot. Only every kBlock-th is kept, and those between
// are made when they are reached, so a long window needs little memory.
class Suffixes {
 public:
  explicit Suffixes(const Series& series)
      : series_(series), length_(series.layout.length()), block_(kBlock * length_) {}

  void restart(Index first, Index pivot) {
    const RunningSums& layout = series_.layout;
    const Index blocks = divide_up(pivot - first, kBlock);
    if (blocks * length_ > marks_.size()) marks_ = Buffer<double>(blocks * length_);
    pivot_ = pivot;
    loaded_ = -1;
    if (blocks) layout.clear(marks_.data());
    for (Index b = 1; b < blocks && series_.goes_on(); ++b) {
      double* sums = marks_.data() + b * length_;
      layout.copy(sums - length_, sums);
      for (Index age = (b - 1) * kBlock; age < b * kBlock; ++age)
        layout.add(sums, series_.record(pivot - 1 - age));
    }
  }

  // Null if there are no such rows. `first` never falls between restarts.
  const double* from(Index first) {
    if (first == pivot_) return nullptr;
    const Index oldest = pivot_ - 1 - first, b = oldest / kBlock;
    if (b != loaded_) {
      const double* earlier = marks_.data() + b * length_;
      double* sums = block_.data();
      for (Index age = b * kBlock; age <= oldest; ++age, earlier = sums, sums += length_) {
        series_.layout.copy(earlier, sums);
        series_.layout.add(sums, series_.record(pivot_ - 1 - age));
      }
      loaded_ = b;
    }
    return block_.data() + oldest % kBlock * length_;
  }

 private:
  const Series& series_;
  const Index length_;
  Buffer<double> block_, marks_;
  Index pivot_ = 0, loaded_ = -1;
};

// The sums of an expanding window. Rather than let old rows decay, it makes new ones heavier, and
// now and then scales all of them down by a power of two, which is exact.
class Expanding {
 public:
  Expanding(const Series& series, const Columns& columns, double halflife)
      : series_(&series),
        scale_at_(columns.scale()),
        halflife_(halflife),
        sums_(Buffer<double>::zeros(series.layout.length())) {}

  const double* advance(Index place) {
    if (series_->windows.first(place) == place) series_->layout.clear(sums_.data());
    const double* record = series_->record(place);
    if (record[scale_at_] != 0)
      series_->layout.add(sums_.data(), record,
                          record[scale_at_] * (halflife_ ? growth(place) : 1));
    return sums_.data();
  }

 private:
  // The root of the factor for this row's weight.
  double growth(Index place) {
    constexpr double kMostDoublings = 32, kForgotten = 2000;
    double doublings = 0;
    if (sums_[series_->layout.rows_at()] != 0) {
      doublings = doublings_ + series_->windows.elapsed(reference_, place) / halflife_;
      if (doublings < kMostDoublings) return std::exp2(doublings / 2);
      doublings = std::min(doublings, kForgotten);
      series_->layout.reweigh(sums_.data(), std::ldexp(1.0, -static_cast<int>(doublings)));
    }
    reference_ = place;
    doublings_ = doublings - std::floor(doublings);
    return std::exp2(doublings_ / 2);
  }

  const Series* series_;
  Index scale_at_;
  double halflife_;
  Buffer<double> sums_;
  Index reference_ = 0;  // a place, and the logarithm of its factor
  double doublings_ = 0;
};

// Each window is the sum of the rows before a pivot and of those from it on. When a window has left
// the pivot behind, its last row becomes the pivot. So a row is added three times at most.
void slide(const Series& series, Index begin, Index end, Index least_rows, SmallFits& fits,
           const FitTable& table, Index values) {
  const Windows& windows = series.windows;
  const RunningSums& layout = series.layout;
  Suffixes before(series);
  Buffer<double> after(layout.length());
  for (Index place = begin, pivot = -1; place < end; ++place) {
    const Index first = windows.first(place);
    if (first > pivot) {
      before.restart(first, pivot = place);
      layout.clear(after.data());
    }
    if (series.stopped || (place % kBlock == 0 && !series.goes_on())) return;
    series.fetch_ahead(place, table, values);
    layout.add(after.data(), series.record(place));
    fits.add(
        windows.row(place), after.data(), before.from(first),
        least_rows || place - first + 1 >= windows.row_limit() ? least_rows : windows.row_limit());
  }
}

}  // namespace

void Rolling::add(const Batch& batch, int threads) {
  columns_.admit(batch);
  const Index row_values =
      columns_.record_length + 2 * (columns_.predictors + 3) * columns_.targets;
  const auto bytes = [&](Index rows) {
    return static_cast<double>(rows) * static_cast<double>(row_values * 8);
  };
  if (std::floor(bytes(rows_ + batch.rows) / 0x1p26) > std::floor(bytes(rows_) / 0x1p26))
    require_memory(bytes(rows_ + batch.rows),
                   "The fits of " + std::to_string(rows_ + batch.rows) + " windows");
  dropped_ += batches_.emplace_back().read(columns_, batch, 0, batch.rows, threads);
  rows_ += batch.rows;
}

void Rolling::solve(const Windows& windows, const RollingOptions& options, const FitTable& table,
                    int threads) const {
  const RunningSums layout(columns_);
  Series series{layout, windows, Buffer<const double*>(rows_)};
  const double** record = series.records.data();
  for (const Records& batch : batches_)
    for (Index i = 0; i < batch.size(); ++i) *record++ = batch[i];

  // A sliding task first sums the window that it starts in, so it is at least as long as that.
  const Index shortest = round_up((1 << 19) / layout.length(), kBlock);
  std::vector<Index> cuts{0};
  for (Index place = 0; place < windows.size(); cuts.push_back(place)) {
    const Index behind = windows.expands() ? 0 : place - windows.first(place);
    place = std::min(place + std::max(shortest, behind), windows.size());
  }
  const Index tasks = std::ssize(cuts) - 1;

  // An expanding task takes over the sums where the task before it will end.
  std::vector<Expanding> starts;
  Expanding so_far(series, columns_, options.halflife);
  for (Index task = 0; task < tasks && windows.expands(); ++task) {
    for (Index place = std::max(cuts[std::max<Index>(task - 1, 0)], windows.first(cuts[task]));
         place < cuts[task]; ++place)
      so_far.advance(place);
    starts.push_back(so_far);
    check_interrupt();
  }

  const Index values = (columns_.predictors + table.intercept) * columns_.targets;
  parallel_for(tasks, threads, [&](Index task, int) {
    SmallFits fits(columns_, layout, windows.expands() ? 1 : 2, table);
    if (windows.expands()) {
      Expanding window = starts[task];
      for (Index place = cuts[task]; place < cuts[task + 1]; ++place) {
        series.fetch_ahead(place, table, values);
        fits.add(windows.row(place), window.advance(place), nullptr, options.least_rows);
      }
    } else {
      slide(series, cuts[task], cuts[task + 1], options.least_rows, fits, table, values);
    }
    fits.flush();
  });
  if (windows.unplaced().empty()) return;
  const SmallFits fits(columns_, layout, 1, table);
  for (const Index row : windows.unplaced()) fits.refuse(row, 0, Status::no_key);
}

}  // namespace linfast
