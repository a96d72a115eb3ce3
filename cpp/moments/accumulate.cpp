#include "moments/accumulate.hpp"

#include <stdexcept>

#include "base/errors.hpp"

#include "moments/scan.hpp"
#include "moments/shift.hpp"

namespace linfast {
namespace {

// Plain sums err by about 1e-15 of the diagonal. With these floors on the scaled matrix, slopes
// keep 11 digits and the RSS keeps 9. Later rows only add to the matrix, so the error never grows.
constexpr double kLeastEigenvalue = 1e-4;
constexpr double kLeastResidualShare = 1e-6;

bool plain_sums_suffice(Moments& moments, int threads) {
  if (!moments.centred) return true;
  const Symmetric& centred = *moments.centred;
  const Index p = moments.predictors;
  if (!moments.cholesky) moments.cholesky = std::make_shared<PlainCholesky>(centred, p, threads);
  if (!(moments.cholesky->smallest_eigenvalue() >= kLeastEigenvalue)) return false;

  std::vector<double> slopes(p);
  for (Index target = p; target < moments.columns(); ++target) {
    for (Index j = 0; j < p; ++j) slopes[j] = centred.row(j)[target].hi;
    moments.cholesky->solve(slopes.data());
    double residual = centred.at(target, target).hi, terms = residual;
    for (Index j = 0; j < p; ++j) {
      residual -= slopes[j] * centred.row(j)[target].hi;
      terms += slopes[j] * (slopes[j] * centred.row(j)[j].hi);
    }
    if (!(residual > kLeastResidualShare * terms)) return false;
  }
  return true;
}

// Whether a column's squares vanished though its other products did not.
bool shows_underflow(const Moments& moments) {
  for (Index j = 0; j < moments.columns() && moments.centred; ++j) {
    if (moments.centred->at(j, j).hi != 0) continue;
    if (moments.offset[j].hi != 0) return true;
    for (Index i = 0; i < moments.columns(); ++i)
      if (moments.centred->at(i, j).hi != 0) return true;
  }
  return false;
}

// Scans again, rarely, if the shifts turn out to lie far from the weighted means.
Moments sum_centred(const Batch& batch, std::vector<Location>& locations, Precision precision,
                    int threads, Index tile_step = 1) {
  constexpr int kAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    std::vector<double> shifts = choose_shifts(locations, precision, batch.visited_rows());
    Sums sums = sum_products(batch, shifts.data(), precision, threads, {}, tile_step);
    Moments moments = centre(std::move(sums), std::move(shifts), batch);
    if (!moments.centred || attempt == kAttempts) return moments;
    bool moved = false;
    for (Index j = 0; j < moments.columns(); ++j) {
      const double variance = std::max(0.0, moments.centred->at(j, j).hi / moments.weight.hi);
      const double offset = moments.offset[j].hi, mean = moments.mean(j).hi;
      if (offset * offset <= tolerated_excess(precision, batch.visited_rows()) * variance ||
          mean == moments.origin[j])
        continue;
      locations[j] = {mean, std::sqrt(variance)};
      moved = true;
    }
    if (!moved) return moments;
  }
}

// Extended sums then cost little more than deciding against them would.
bool is_small(Index rows, Index columns) {
  return rows <= std::max<Index>(512, columns) || rows <= (1 << 17) / (columns * columns);
}

// Whether plain sums are worth a try: a wrong guess costs time, never digits.
bool looks_plain(const Moments& so_far, const Batch& batch, std::vector<Location>& locations,
                 int threads) {
  const Index columns = so_far.columns();
  if (so_far.counts.rows >= batch.visited_rows() / 4) {
    Moments earlier = so_far;
    return plain_sums_suffice(earlier, threads);
  }
  const Index tile_step =
      batch.visited_rows() /
      std::max(4 * Scan::tile_rows(batch, Scan::Cost::quadratic, Precision::plain), 4 * columns);
  if (tile_step < 64) return true;
  try {
    std::vector<Location> sampled = locations;
    Moments sample = sum_centred(batch, sampled, Precision::plain, threads, tile_step);
    return sample.counts.rows < 2 * columns || plain_sums_suffice(sample, threads);
  } catch (const DataError&) {
    return true;  // the full scan reports the first faulty row, which this need not be
  }
}

}  // namespace

Moments accumulate(const Moments& so_far, const Batch& batch, int threads) {
  if (batch.columns() != so_far.columns() || batch.targets != so_far.targets)
    throw std::invalid_argument("the batch has other columns than the moments");
  if (batch.rows == 0) return so_far;
  require_memory_for(so_far.columns());

  std::vector<Location> locations = sample_locations(batch);
  // Categories bring their own near-dependences, which the dense columns do not show.
  if (batch.terms.empty() && !is_small(batch.visited_rows(), so_far.columns()) &&
      looks_plain(so_far, batch, locations, threads)) {
    const Moments part = sum_centred(batch, locations, Precision::plain, threads);
    Moments total = merge(so_far, part);
    if (!shows_underflow(part) && plain_sums_suffice(total, threads)) return total;
  }
  return merge(so_far, sum_centred(batch, locations, Precision::extended, threads));
}

}  // namespace linfast
