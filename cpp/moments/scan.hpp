// The one row loop. Every pass over a batch is a Scan with its own step.
#pragma once

#include <optional>

#include "moments/reader.hpp"
#include "runtime/parallel.hpp"

namespace linfast {

// Cuts a batch into tiles, and runs of tiles into tasks. The cuts follow from the shape of the data
// alone, and tasks are merged in order, so any number of threads gives the same bits.
class Scan {
 public:
  // How the step's cost for a row grows with the number of columns.
  enum class Cost { linear, quadratic };

  struct Options {
    Cost cost;
    Precision precision = Precision::plain;
    int threads = 1;
    Index tile_step = 1;   // above one, visits only a sample of the tiles
    Index most_tasks = 0;  // if not zero: parts are large, so tasks are few and long
  };

  // What a step is given: some rows, which it may read as a tile.
  class Visit {
   public:
    Visit(const Scan& scan, std::optional<Reader>& reader, Index row, Index next_row)
        : first_row(row),
          rows(std::min(scan.tile_rows_, scan.batch_.rows - row)),
          threads(scan.shares_tiles_ ? scan.options_.threads : 1),
          scan_(scan),
          reader_(reader),
          next_row_(next_row) {}

    Tile& read() const;
    Lookahead& lookahead() const { return reader_->lookahead(); }  // after read()

    const Index first_row, rows;
    const int threads;  // that the step may use itself

   private:
    const Scan& scan_;
    std::optional<Reader>& reader_;
    Index next_row_;
  };

  // The batch and the shift, a value for each of its columns, must outlive the scan.
  Scan(const Batch& batch, const double* shift, const Options& options);

  // Each task makes a part with start(task), calls step(part, visit) for its tiles, and hands the
  // part to merge.
  template <class Start, class Step, class Merge>
  void run(Start start, Step step, Merge merge) const {
    struct alignas(2 * kCacheLine) Seat {
      std::optional<Reader> reader;
    };
    const int threads = shares_tiles_ || tasks_ <= 1 ? 1 : options_.threads;
    Seat own;
    std::vector<Seat> others(threads - 1);
    const auto run_task = [&](Index task, int seat) {
      auto part = start(task);
      for (Index tile = first_tile(task), end = first_tile(task + 1); tile < end; ++tile) {
        step(part, Visit(*this, (seat ? others[seat - 1] : own).reader, first_row(tile),
                         first_row(std::min(tile + 1, end - 1))));
        if (shares_tiles_ || options_.most_tasks) check_interrupt();
      }
      return part;
    };
    ordered_reduce(tasks_, threads, run_task, merge);
  }

  // For a step that writes its own rows of an output, and has nothing to merge.
  template <class Step>
  void run(Step step) const {
    run([](Index) { return true; }, [&](bool, const Visit& visit) { step(visit); }, [](bool) {});
  }

  // The length of the tiles of such a scan.
  static Index tile_rows(const Batch& batch, Cost cost, Precision precision);

 private:
  Index first_tile(Index task) const {
    return task * (tiles_ / tasks_) + std::min(task, tiles_ % tasks_);
  }

  Index first_row(Index tile) const {
    const Index nth = tile * options_.tile_step;
    return batch_.runs.empty() ? nth * tile_rows_ : batch_.runs[nth];
  }

  const Batch& batch_;
  const double* shift_;
  Options options_;
  Index tile_rows_, tiles_, tasks_;
  bool shares_tiles_;  // the threads work on one tile together, so that they need one matrix
};

}  // namespace linfast
