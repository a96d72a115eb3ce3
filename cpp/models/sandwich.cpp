#include "models/sandwich.hpp"

#include <bit>
#include <numeric>
#include <stdexcept>

#include "kernels/rowwise.hpp"
#include "kernels/scatter.hpp"
#include "moments/scan.hpp"
#include "moments/sums.hpp"
#include "runtime/resources.hpp"

namespace linfast {
namespace {

// The residuals of a fit, as a function of the tiles of a batch.
class Residuals {
 public:
  Residuals(const Sandwich::Fit& fit, const Batch& batch) {
    if (fit.family) {
      generalised_.emplace(*fit.family, fit.model, batch);
    } else {
      linear_.emplace(fit.model, fit.target, batch);
    }
  }

  const double* shift() const { return (linear_ ? linear_->shift : generalised_->shift()).data(); }

  // Also multiplies `leverage`, if there is any, by what the model adds to the rows' weights.
  void apply(const Tile& tile, double* out, double* leverage = nullptr) const {
    linear_ ? linear_->apply(tile, out) : generalised_->scores(tile, out, leverage);
  }

 private:
  std::optional<LinearForm> linear_;
  std::optional<GlmForm> generalised_;
};

// What the estimators share: turning a tile into scores, and sums of scores into a covariance.
class Scores : public Sandwich {
 public:
  explicit Scores(Fit fit) : fit_(std::move(fit)), meat_(fit_.bread.matrix.size()) {}

  Covariance finish(int threads) override { return fit_.bread.sandwich(meat_, threads); }

  ScoreSums sums() override { return {rows, fit_.bread.centre, meat_, {}, {}}; }

  void absorb(const ScoreSums& part, const std::int32_t*, Index) override {
    if (part.rows == 0) return;
    if (places_.empty()) {
      fit_.bread = fit_.bread.about(part.shift);
      places_.resize(meat_.size());
      std::iota(places_.begin(), places_.end(), 0);
    }
    if (width_ || part.shift != fit_.bread.centre)
      throw std::invalid_argument("the sums differ in shape");
    rows += part.rows;
    add_scaled(1.0, part.products.packed().data(), meat_.packed().data(),
               std::ssize(meat_.packed()));
  }

 protected:
  // Learns the batches' shape from the first of them.
  void prepare(const Batch& batch) {
    if (batch.targets == 0) throw std::invalid_argument("residuals need the targets");
    std::vector<Index> layout = layout_of(batch, fit_.model.predictors());
    if (width_ && (layout != layout_ || width_ != batch.columns() + 1))
      throw std::invalid_argument("the batches differ in shape");
    if (width_) return;
    layout_ = std::move(layout);
    width_ = batch.columns() + 1;
    fit_.bread = fit_.bread.about_shift_of(batch);
    places_.assign(padded_width(width_), -1);
    std::copy_n(layout_.begin(), batch.predictors(), places_.begin());
    places_[width_ - 1] = fit_.model.predictors();
    places_.insert(places_.end(), layout_.begin() + batch.predictors(), layout_.end());
  }

  // Sets the scales so that weighing the tile gives the scores. With a power, the squared residuals
  // are divided by (1 - leverage) to it, and scratch column 1 holds the leverages at weight one.
  void scale_by_residuals(const Residuals& source, Tile& tile, int leverage_power = 0) const {
    double *residuals = tile.scratch(0), *leverage = tile.scratch(1), *scale = tile.scale();
    source.apply(tile, residuals, leverage_power ? leverage : nullptr);
    for (Index i = 0; leverage_power && i < tile.rows; i += kLanes) {
      // A row that fits itself has no residual to learn from, and counts for nothing.
      const Vec rest = 1 - load(scale + i) * load(leverage + i) * load(scale + i);
      const Vec divisor = leverage_power == 1 ? square_root(rest) : rest;
      store(residuals + i, keep(rest > 1e-9, load(residuals + i) / divisor));
    }
    const Vec unit = splat(1 / fit_.sigma);
    for (Index i = 0, rows = tile.padded_rows(); i < rows; i += kLanes)
      store(scale + i, load(scale + i) * load(residuals + i) * unit * load(scale + i));
    tile.unit_scale = false;
  }

  // Several columns may have one place, which then stands for their sum.
  void add_to_meat(const Symmetric& sums, Index columns, double factor) {
    for (Index i = 0; i < columns; ++i) {
      for (Index j = i; j < columns && place(i) >= 0; ++j) {
        const double times = j != i && place(j) == place(i) ? 2 : 1;
        if (place(j) >= 0) meat_.at(place(i), place(j)) += sums.row(i)[j] * (factor * times);
      }
    }
  }

  // Adds the products of the rows of a table that scatter_rows filled.
  void add_table(const double* table, Index rows, double factor, int threads) {
    const Index columns = stride();
    Batch batch;
    batch.rows = rows;
    batch.blocks = {
        {reinterpret_cast<const std::byte*>(table), Type::float64, columns, columns * 8, 8}};
    const std::vector<double> no_shift(columns);
    add_to_meat(sum_products(batch, no_shift.data(), precision(), threads).dense, columns, factor);
  }

  // A row of a table of scores has `low_half()` more columns if the scores need low parts.
  Index low_half() const { return precision() == Precision::extended ? std::ssize(places_) : 0; }
  Index stride() const { return std::ssize(places_) + low_half(); }
  Index place(Index column) const { return places_[column % std::ssize(places_)]; }
  Precision precision() const { return fit_.bread.precision; }

  Fit fit_;
  Symmetric meat_;
  std::vector<Index> layout_;
  std::vector<Index> places_;  // in the meat, of the columns of a table of scores
  Index width_ = 0;            // of a tile
};

class ByRows : public Scores {
 public:
  ByRows(Fit fit, int leverage_power) : Scores(std::move(fit)), leverage_power_(leverage_power) {}

  void add(const Batch& batch, const std::int32_t*, Index, int threads) override {
    prepare(batch);
    const Residuals residuals(fit_, batch);
    std::optional<QuadraticForm> leverage;
    if (leverage_power_)
      leverage.emplace(fit_.bread.matrix, layout_, batch.predictors(), batch.terms, precision());

    const Sums sums = sum_products(batch, residuals.shift(), precision(), threads, [&](Tile& tile) {
      if (leverage) leverage->apply(tile, tile.scratch(1));
      scale_by_residuals(residuals, tile, leverage_power_);
    });
    rows += sums.counts.rows;
    add_to_meat(sums.dense, width_, 1);
    if (batch.terms.empty()) return;

    const auto levels = std::span(layout_).subspan(batch.predictors());
    Symmetric part(meat_.size());
    sums.terms.for_levels(levels, meat_.size(), [&](Index place, Index, const Extended* dense) {
      for (Index j = 0; j < width_; ++j)
        if (places_[j] >= 0) part.at(place, places_[j]) = dense[j];
    });
    sums.terms.place_pairs(levels, part);
    add_scaled(1.0, part.packed().data(), meat_.packed().data(), std::ssize(part.packed()));
  }

 private:
  int leverage_power_;
};

// Each task of a scan adds to a table of its own, which it keeps from batch to batch.
class ByClusters : public Scores {
 public:
  using Scores::Scores;

  void add(const Batch& batch, const std::int32_t* codes, Index labels, int threads) override {
    if (!codes) throw std::invalid_argument("the rows have no clusters");
    prepare(batch);
    const Index tasks = tasks_for(batch.rows, labels);
    reserve(tasks, labels);
    const Residuals residuals(fit_, batch);
    struct Part {
      Table* table;
      std::int64_t rows = 0;
    };
    Scan(batch, residuals.shift(),
         {.cost = Scan::Cost::quadratic,
          .precision = precision(),
          .threads = threads,
          .most_tasks = tasks})
        .run([&](Index task) { return Part{&grown(tables_[task])}; },
             [&](Part& part, const Scan::Visit& visit) {
               Tile& tile = visit.read();
               part.rows += tile.present;
               const std::int32_t* cluster = codes + tile.first_row;
               for (Index i = 0; i < tile.rows; ++i) {
                 if (tile.scale()[i] == 0) continue;
                 if (cluster[i] < 0 || cluster[i] >= labels)
                   throw std::invalid_argument("a row has no cluster");
                 part.table->seen[cluster[i]] = 1;
               }
               scale_by_residuals(residuals, tile);
               weigh(tile);
               scatter_rows(tile, batch.terms, cluster, part.table->scores.data(), stride());
             },
             [&](Part&& part) { rows += part.rows; });
  }

  ScoreSums sums() override {
    ScoreSums part = Scores::sums();
    const Table& table = joined(1);
    part.seen = table.seen;
    part.of_cluster.assign(labels_ * meat_.size(), 0.0);
    for (Index c = 0; c < labels_; ++c)
      for (Index j = 0; j < stride(); ++j)
        if (place(j) >= 0)
          part.of_cluster[c * meat_.size() + place(j)] += table.scores[c * stride() + j];
    return part;
  }

  void absorb(const ScoreSums& part, const std::int32_t* codes, Index labels) override {
    if (part.rows == 0) return;
    Scores::absorb(part, codes, labels);
    reserve(1, labels);
    Table& table = grown(tables_[0]);
    for (Index c = 0; c < std::ssize(part.seen); ++c) {
      if (!part.seen[c]) continue;
      table.seen[codes[c]] = 1;
      for (Index j = 0; j < meat_.size(); ++j)
        add_to_entry(part.of_cluster[c * meat_.size() + j], &table.scores[codes[c] * stride() + j],
                     low_half());
    }
  }

  Covariance finish(int threads) override {
    const Table& table = joined(threads);
    clusters = std::ranges::count(table.seen, 1);
    add_table(table.scores.data(), labels_, 1, threads);
    return Scores::finish(threads);
  }

 private:
  struct Table {
    Buffer<double> scores;
    std::vector<char> seen;  // for each cluster so far: whether it had a row
  };

  // A table must be cleared and added up, which only many rows for each cluster pay for.
  Index tasks_for(Index batch_rows, Index labels) const {
    const bool halves = batch_rows >= 1 << 16 && labels * stride() <= 1 << 24;
    return std::clamp<Index>(std::bit_floor<std::size_t>(batch_rows / (8 * labels + 1)), 1 + halves,
                             32);
  }

  void reserve(Index tables, Index labels) {
    labels_ = std::max({labels_, labels, Index{1}});
    tables_.resize(std::max(tables, std::ssize(tables_)));
    require_memory(sizeof(double) * static_cast<double>((tables + 1) * labels_ * stride()),
                   "The scores of " + std::to_string(labels_) + " clusters");
  }

  Table& grown(Table& table) const {
    if (labels_ * stride() > table.scores.size()) {
      auto larger =
          Buffer<double>::zeros(std::max(labels_ * stride(), table.scores.size() * 3 / 2));
      std::copy_n(table.scores.data(), table.scores.size(), larger.data());
      table.scores = std::move(larger);
    }
    table.seen.resize(labels_);
    return table;
  }

  const Table& joined(int threads) {
    constexpr Index kRun = 2048;
    const Index length = stride(), low = low_half();
    Table& total = grown(tables_[0]);
    for (; tables_.size() > 1; tables_.pop_back()) {
      const Table& other = tables_.back();
      parallel_for(divide_up(std::ssize(other.seen), kRun), threads, [&](Index run, int) {
        for (Index c = run * kRun; c < std::min((run + 1) * kRun, std::ssize(other.seen)); ++c) {
          total.seen[c] |= other.seen[c];
          const double* from = &other.scores[c * length];
          double* to = &total.scores[c * length];
          for (Index j = 0; j < length && !low; ++j) to[j] += from[j];
          for (Index j = 0; j < low; ++j) add_to_entry({from[j], from[j + low]}, to + j, low);
        }
      });
    }
    return total;
  }

  std::vector<Table> tables_ = std::vector<Table>(1);
  Index labels_ = 0;
};

// With Bartlett's weights the estimator is the sum of the products of the moving sums of lags + 1
// scores, over lags + 1. So its cost does not depend on the lags.
class ByLags : public Scores {
 public:
  ByLags(Fit fit, Index lags) : Scores(std::move(fit)), window_(lags + 1) {}

  void add(const Batch& batch, const std::int32_t*, Index, int threads) override {
    prepare(batch);
    if (recent_.size() == 0) {
      require_memory(static_cast<double>(window_) * static_cast<double>(stride()) * sizeof(double),
                     "The scores of that many lags");
      recent_ = Buffer<double>::zeros(window_ * stride());
      moving_.assign(stride(), 0.0);
      sums_ = Buffer<double>(capacity() * stride());
    }
    const Residuals residuals(fit_, batch);
    std::vector<std::int32_t> order;
    std::vector<double> scores;
    Scan(batch, residuals.shift(), {.cost = Scan::Cost::quadratic, .precision = precision()})
        .run([&](const Scan::Visit& visit) {
          Tile& tile = visit.read();
          order.resize(tile.rows);
          std::int32_t present = 0;
          for (Index i = 0; i < tile.rows; ++i) order[i] = tile.scale()[i] != 0 ? present++ : -1;
          scale_by_residuals(residuals, tile);
          weigh(tile);
          scores.assign(tile.rows * stride(), 0);
          scatter_rows(tile, batch.terms, order.data(), scores.data(), stride());
          for (Index i = 0; i < present; ++i) slide(scores.data() + i * stride(), threads);
          rows += present;
        });
  }

  ScoreSums sums() override { throw std::logic_error("lags need the rows in order"); }

  Covariance finish(int threads) override {
    const std::vector<double> nothing(stride());
    for (Index i = 1; i < window_ && recent_.size(); ++i) slide(nothing.data(), threads);
    flush(threads);
    return Scores::finish(threads);
  }

 private:
  Index capacity() const { return std::max<Index>(1024, (1 << 17) / stride()); }

  void slide(const double* __restrict score, int threads) {
    const Index count = stride();
    double* __restrict oldest = recent_.data() + position_ * count;
    double* __restrict sum = sums_.data() + waiting_ * count;
    Extended* __restrict moving = moving_.data();
    for (Index j = 0; j < count; ++j) {
      moving[j] += Extended::sum(score[j], -oldest[j]);  // extended, so that no outlier lingers
      oldest[j] = score[j];
      sum[j] = moving[j].hi;
    }
    for (Index j = 0, low = low_half(); j < low; ++j) sum[low + j] += moving[j].lo;
    if (++position_ == window_) position_ = 0;
    if (++waiting_ == capacity()) flush(threads);
  }

  void flush(int threads) {
    add_table(sums_.data(), std::exchange(waiting_, 0), 1 / static_cast<double>(window_), threads);
  }

  Index window_, position_ = 0, waiting_ = 0;
  Buffer<double> recent_, sums_;
  Vector moving_;
};

}  // namespace

std::unique_ptr<Sandwich> Sandwich::by_rows(Fit fit, int leverage_power) {
  return std::make_unique<ByRows>(std::move(fit), leverage_power);
}
std::unique_ptr<Sandwich> Sandwich::by_clusters(Fit fit) {
  return std::make_unique<ByClusters>(std::move(fit));
}
std::unique_ptr<Sandwich> Sandwich::by_lags(Fit fit, Index lags) {
  return std::make_unique<ByLags>(std::move(fit), lags);
}

}  // namespace linfast
