#include "smoothers/spline_sums.hpp"

#include <atomic>
#include <stdexcept>

#include "moments/scan.hpp"

namespace linfast {
namespace {

// Scatters row numbers, so that the sample does not beat against a period in the data.
double lottery_ticket(Index row) {
  std::uint64_t mixed = std::uint64_t(row + 1) * 0x9e3779b97f4a7c15;
  mixed = (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15;
  return double(std::int64_t((mixed ^ mixed >> 29) >> 11));
}

void sort_distinct(std::vector<double>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

void LeastKeys::prune() {
  if (std::ssize(entries_) <= size_) return;
  std::nth_element(entries_.begin(), entries_.begin() + size_, entries_.end());
  bound_ = entries_[size_].first;
  entries_.resize(size_);
}

void LeastKeys::merge(const LeastKeys& other) {
  for (const auto& [key, value] : other.entries_) offer(key, value);
}

std::vector<double> LeastKeys::values() const {
  LeastKeys least = *this;
  least.prune();
  std::vector<double> values;
  for (const auto& entry : least.entries_) values.push_back(entry.second);
  return values;
}

void KnotSurvey::add(const Batch& batch, int threads) {
  if (batch.rows == 0) return;
  count_.settle_origin(batch);
  std::atomic<double> bound = kept_.sample.bound();  // saves work, and cannot change the outcome
  Scan(batch, count_.origin.data(), {Scan::Cost::linear, Precision::plain, threads})
      .run([&](Index) { return Kept{LeastKeys(kSample, bound)}; },
           [&](Kept& part, const Scan::Visit& visit) {
             const Tile& tile = visit.read();
             const double *x = tile.column(0), *scale = tile.scale();
             for (Index i = 0; i < tile.rows; ++i) {
               if (scale[i] == 0) continue;
               part.sample.offer(lottery_ticket(rows_seen_ + tile.first_row + i), x[i]);
               part.lowest.offer(x[i], x[i]);
               part.highest.offer(-x[i], x[i]);
             }
             part.present += tile.present;
             part.dropped += tile.dropped;
           },
           [&](const Kept& part) {
             kept_.sample.merge(part.sample);
             kept_.lowest.merge(part.lowest);
             kept_.highest.merge(part.highest);
             count_.present += part.present;
             count_.dropped += part.dropped;
             bound = kept_.sample.bound();
           });
  rows_seen_ += batch.rows;
}

std::vector<double> KnotSurvey::distinct() const {
  std::vector<double> seen = kept_.sample.values();
  for (const LeastKeys* end : {&kept_.lowest, &kept_.highest})
    for (const double x : end->values()) seen.push_back(x);
  sort_distinct(seen);
  return seen;
}

std::vector<double> KnotSurvey::knots(Index most) const {
  const std::vector<double> seen = distinct();
  const Index count = std::ssize(seen);
  if (count && !std::isfinite(seen.back() - seen.front())) require_squarable(kInfinity, 0);
  if (count <= most) return seen;

  // A smoothing spline's reach goes as density^(-1/4), which gives a gap a share of width^(3/4).
  // Half the knots follow that. The others go by rank, so that no far outlier can take them all.
  std::vector<double> shares(count);
  double total = 0;
  for (Index i = 1; i < count; ++i) total += shares[i] = std::pow(seen[i] - seen[i - 1], 0.75);
  std::vector<double> knots{seen.front(), seen.back()};
  double owed = 0;
  for (Index i = 1; i < count; ++i) {
    const double share = double(most) / 2 * (shares[i] / total + 1 / double(count));
    if (share >= 1) {  // a gap, which may hold rows that the sample missed
      knots.push_back(seen[i - 1]);
      const double parts = std::floor(share);
      for (double part = 1; part < parts; ++part)
        knots.push_back(std::lerp(seen[i - 1], seen[i], part / parts));
    }
    if ((owed += share) >= 1) {
      knots.push_back(seen[i]);
      owed = share >= 1 ? 0 : owed - 1;
    }
  }
  sort_distinct(knots);
  return knots;
}

SplineSums::SplineSums(const KnotSurvey& survey, std::vector<double> places)
    : origin(survey.count().origin), knots(std::move(places)), intervals(knots.size()) {
  if (knots.size() < 2 || origin.size() != 2)
    throw std::invalid_argument("a spline needs one predictor with two distinct values");
}

void SplineSums::add(const Batch& batch, int threads) {
  if (batch.columns() != 2) throw std::invalid_argument("a spline needs one predictor");
  if (batch.rows == 0) return;
  const Index count = std::ssize(knots);
  struct Part {
    std::vector<IntervalSums> intervals;
    Index rows = 0;
  };
  Scan(batch, origin.data(), {Scan::Cost::linear, Precision::plain, threads})
      .run([&](Index) { return Part{std::vector<IntervalSums>(count)}; },
           [&](Part& part, const Scan::Visit& visit) {
             Tile& tile = visit.read();
             const double *x = tile.column(0), *y = tile.column(1), *scale = tile.scale();
             double* places = tile.scratch(0);
             for (Index i = 0; i < tile.rows; ++i)
               places[i] = double(count_below(knots.data(), count - 1, x[i]));
             for (Index i = 0; i < tile.rows; ++i) {
               if (scale[i] == 0) continue;
               const Index k = Index(places[i]);
               const double t = k ? (x[i] - knots[k]) / (knots[k] - knots[k - 1]) : 0;
               IntervalSums& sums = part.intervals[k];
               double term = scale[i] * scale[i];
               sums.squares += term * y[i] * y[i];
               unroll<7>([&](auto j) {
                 sums.powers[j] += term;
                 if constexpr (j < 4) sums.targets[j] += term * y[i];
                 term *= t;
               });
             }
             part.rows += tile.present;
           },
           [&](const Part& part) {
             for (Index k = 0; k < count; ++k) {
               const IntervalSums& sums = part.intervals[k];
               for (int j = 0; j < 7; ++j) intervals[k].powers[j] += sums.powers[j];
               for (int j = 0; j < 4; ++j) intervals[k].targets[j] += sums.targets[j];
               intervals[k].squares += sums.squares;
             }
             rows += part.rows;
           });
}

}  // namespace linfast
