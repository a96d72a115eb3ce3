#include "kernels/tile.hpp"

#include <numbers>

namespace linfast {
namespace {

void weigh_exactly(Tile& tile) {
  const Index rows = tile.padded_rows();
  const double* scale = tile.scale();
  Bits inexact{};
  for (Index j = 0; j < tile.data_columns(); ++j) {
    double *value = tile.column(j), *residue = tile.residue(j);
    for (Index i = 0; i < rows; i += kLanes) {
      auto product = DoubleDouble<Vec>::product(load(value + i), load(scale + i));
      if (tile.has_residues) product.lo += load(residue + i) * load(scale + i);
      store(value + i, product.hi);
      store(residue + i, product.lo);
      inexact |= bits(product.lo) << 1;
    }
  }
  std::fill_n(tile.residue(tile.data_columns()), rows, 0.0);
  tile.has_residues = any(inexact);
}

}  // namespace

void weigh(Tile& tile) {
  if (tile.unit_scale) return;
  if (tile.precision() == Precision::extended) return weigh_exactly(tile);
  const Index rows = tile.padded_rows();
  const double* scale = tile.scale();
  for (Index j = 0; j < tile.data_columns(); ++j) {
    double* value = tile.column(j);
    for (Index i = 0; i < rows; i += kLanes) store(value + i, load(value + i) * load(scale + i));
  }
}

// Adds the exponents and multiplies the mantissas, so a tile takes one logarithm.
double sum_log_scale(const Tile& tile) {
  if (tile.unit_scale) return 0;
  const Vec one = splat(1);
  Bits exponents{};
  const auto take_exponent = [&](Vec v) {
    exponents += (bits(v) >> 52) - 1023;
    return from_bits((bits(v) & 0xfffffffffffff) | bits(one));
  };
  Vec product = one;
  for (Index i = 0, rows = tile.padded_rows(); i < rows; i += kLanes) {
    const Vec scale = load(tile.scale() + i);
    product *= take_exponent(scale + keep(scale == 0, one));
  }
  product = take_exponent(product);
  double mantissa = 1, exponent = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    mantissa *= product[lane];
    exponent += static_cast<double>(exponents[lane]);
  }
  return std::log(mantissa) + exponent * std::numbers::ln2;
}

}  // namespace linfast
