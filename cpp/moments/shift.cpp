#include "moments/shift.hpp"

#include "kernels/pack.hpp"

namespace linfast {
namespace {

// In spreads: how far from zero a column may lie and go unshifted in extended sums. Unshifted
// values are exact, which halves the kernel's work. The bits that this costs are regained in a long
// batch, where the errors of many tiles average out.
double reach_of_zero(Index rows) { return rows < 16384 ? 1 : 8; }

}  // namespace

std::vector<Location> sample_locations(const Batch& batch) {
  constexpr Index kLargestSample = 15;
  const Index size = std::min(batch.rows, batch.rows < 1024 ? 7 : kLargestSample);
  Index rows[kLargestSample], count = 0;
  for (Index i = 0; i < size; ++i) {
    rows[count] = (2 * i + 1) * batch.rows / (2 * size);
    count += !batch.weights || read_value(*batch.weights, rows[count], 0) > 0;
  }
  std::vector<Location> locations;
  locations.reserve(batch.columns());
  for (const Block& block : batch.blocks) {
    for (Index j = 0; j < block.columns; ++j) {
      double values[kLargestSample], sorted[kLargestSample];
      Index found = 0;
      for (Index i = 0; i < count; ++i) {
        values[found] = read_value(block, rows[i], j);
        found += std::isfinite(values[found]);
      }
      for (Index i = 0; i < found; ++i) {  // by counting, which has no branch to mispredict
        Index place = 0;
        for (Index k = 0; k < found; ++k)
          place += (values[k] < values[i]) | ((values[k] == values[i]) & (k < i));
        sorted[place] = values[i];
      }
      locations.push_back(found
                              ? Location{sorted[found / 2],
                                         0.75 * (sorted[found - 1 - found / 4] - sorted[found / 4])}
                              : Location{});
    }
  }
  return locations;
}

std::vector<double> choose_shifts(const std::vector<Location>& locations, Precision precision,
                                  Index rows) {
  std::vector<double> shifts(locations.size());
  for (std::size_t j = 0; j < shifts.size(); ++j) {
    const auto [centre, spread] = locations[j];
    if (!(std::abs(centre) > 0x1p-450)) continue;  // the kernel must see that such values underflow
    if (precision == Precision::plain || !(spread > 0x1p-52 * std::abs(centre))) {
      shifts[j] = centre;
    } else if (std::abs(centre) > reach_of_zero(rows) * spread) {
      // A round number is subtracted exactly from every value above half of it.
      const double grid = std::ldexp(1.0, std::ilogb(spread) - 2);
      shifts[j] = std::round(centre / grid) * grid;
    }
  }
  return shifts;
}

double tolerated_excess(Precision precision, Index rows) {
  return precision == Precision::plain ? 8 : 16 * reach_of_zero(rows) * reach_of_zero(rows);
}

}  // namespace linfast
