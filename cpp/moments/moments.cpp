#include "moments/moments.hpp"

#include <stdexcept>

#include "base/errors.hpp"
#include "runtime/resources.hpp"

namespace linfast {
namespace {

// Sums of squares between these leave room for their low halves and for the inverse.
constexpr double kSmallestSquares = 0x1p-800, kLargestSquares = 0x1p800;

// A stored value may have been rounded several times on its way. This allows for about 50.
constexpr double kRoundoffs = 4;

}  // namespace

Moments::Moments(Index predictor_count, Index target_count)
    : predictors(predictor_count),
      targets(target_count),
      origin(columns()),
      offset(columns(), 0.0),
      roundoff(columns()) {}

double Moments::uncentred_squares(Index j) const {
  return centred->at(j, j).hi + weight.hi * mean(j).hi * mean(j).hi;
}

double Moments::noise(Index j) const {
  return kRoundoffs * roundoff[j] * kRoundoffs * roundoff[j] * uncentred_squares(j);
}

Symmetric Moments::uncentred() const {
  if (!centred) return Symmetric(columns());
  Vector means(columns());
  for (Index j = 0; j < columns(); ++j) means[j] = mean(j);
  Symmetric products = *centred;
  add_outer_product(weight, means, products);
  return products;
}

void Moments::require_no_overflow() const {
  if (!centred) return;
  if (!(weight.hi < kLargestSquares))
    throw DataError(Fault::too_large, DataError::kNoRow, DataError::kWeights);
  for (Index j = 0; j < columns(); ++j)
    if (!(uncentred_squares(j) < kLargestSquares))
      throw DataError(Fault::too_large, DataError::kNoRow, j);
}

void Moments::require_no_underflow() const {
  if (!centred) return;
  if (weight.hi < kSmallestSquares)
    throw DataError(Fault::too_small, DataError::kNoRow, DataError::kWeights);
  for (Index j = 0; j < columns(); ++j) {
    const double squares = centred->at(j, j).hi;
    if (squares != 0 ? std::abs(squares) < kSmallestSquares
                     : mean(j).hi != 0 && uncentred_squares(j) < kSmallestSquares)
      throw DataError(Fault::too_small, DataError::kNoRow, j);
  }
}

Moments merge(const Moments& a, const Moments& b) {
  if (a.predictors != b.predictors || a.targets != b.targets ||
      (a.centred && b.centred && !a.terms != !b.terms))
    throw std::invalid_argument("moments of different shapes cannot be merged");
  // Starting from the heavier side keeps the offset of the mean small beside the spread.
  const bool a_leads = a.weight.hi >= b.weight.hi;
  const Moments &heavy = a_leads ? a : b, &light = a_leads ? b : a;
  Moments total = heavy;
  total.counts += light.counts;
  if (!light.centred) return total;

  total.weight += light.weight;
  const Extended share = light.weight / total.weight;
  Vector gap(total.columns()), origins_gap(total.columns());
  for (Index j = 0; j < total.columns(); ++j) {
    origins_gap[j] = Extended::sum(light.origin[j], -heavy.origin[j]);
    gap[j] = origins_gap[j] + (light.offset[j] - heavy.offset[j]);
    total.offset[j] += share * gap[j];
    total.roundoff[j] = std::max(heavy.roundoff[j], light.roundoff[j]);
  }
  auto centred = std::make_shared<Symmetric>(*heavy.centred);
  add_scaled(1.0, light.centred->packed().data(), centred->packed().data(),
             std::ssize(centred->packed()));
  add_outer_product(heavy.weight * share, gap, *centred);
  total.centred = std::move(centred);
  if (heavy.terms)
    total.terms = std::make_shared<TermSums>(heavy.terms->plus(*light.terms, origins_gap));
  total.cholesky.reset();
  total.require_no_overflow();
  return total;
}

Moments arrange(const Moments& moments, const std::vector<Index>& layout, Index predictors) {
  require_memory_for(predictors);
  const Index dense = moments.columns();
  Moments result(predictors, moments.targets);
  result.counts = moments.counts;
  result.weight = moments.weight;
  if (!moments.centred) return result;

  std::vector<std::pair<Index, Index>> columns;  // new and old
  for (Index j = 0; j < dense; ++j) {
    const Index to = j < moments.predictors ? layout.at(j) : predictors + j - moments.predictors;
    if (to < 0) continue;
    columns.emplace_back(to, j);
    result.origin.at(to) = moments.origin[j];
    result.offset[to] = moments.offset[j];
    result.roundoff[to] = moments.roundoff[j];
  }
  auto centred = std::make_shared<Symmetric>(result.columns());
  for (const auto& [a, from_a] : columns)
    for (const auto& [b, from_b] : columns)
      if (a <= b) centred->row(a)[b] = moments.centred->at(from_a, from_b);

  if (moments.terms) {
    const TermSums& terms = *moments.terms;
    const auto levels = std::span(layout).subspan(moments.predictors);
    Vector means(result.columns(), 0.0);
    terms.for_levels(levels, result.predictors, [&](Index a, Index t, const Extended* sums) {
      result.offset[a] = means[a] = sums[dense] / moments.weight;
      result.roundoff[a] = terms.roundoff(t);
      for (const auto& [b, from_b] : columns)
        centred->at(a, b) = sums[from_b] - sums[dense] * moments.offset[from_b];
    });
    terms.place_pairs(levels, *centred);
    add_outer_product(-moments.weight, means, *centred);
  }
  result.centred = std::move(centred);
  result.require_no_overflow();
  return result;
}

Moments centre(Sums sums, std::vector<double> origin, const Batch& batch) {
  const Index columns = batch.columns();
  Moments moments(batch.predictors(), batch.targets);
  moments.counts = sums.counts;
  if (sums.counts.rows == 0) return moments;

  moments.origin = std::move(origin);
  moments.weight = sums.dense.at(columns, columns);
  for (Index j = 0; j < columns; ++j)
    moments.offset[j] = sums.dense.at(j, columns) / moments.weight;
  sums.dense.drop_last();
  add_outer_product(-moments.weight, moments.offset, sums.dense);
  moments.centred = std::make_shared<Symmetric>(std::move(sums.dense));
  if (!batch.terms.empty()) moments.terms = std::make_shared<TermSums>(std::move(sums.terms));
  auto roundoff = moments.roundoff.begin();
  for (const Block& block : batch.blocks)
    roundoff = std::fill_n(roundoff, block.columns, block.roundoff());
  moments.require_no_overflow();
  return moments;
}

void require_memory_for(Index columns) {
  constexpr double kBytesPerEntry = 40;  // five matrices of doubles, at the peak of an update
  if (columns < 1000) return;
  const auto side = static_cast<double>(columns);
  require_memory(kBytesPerEntry * side * side,
                 "The cross-products of " + std::to_string(columns) + " columns");
}

}  // namespace linfast
