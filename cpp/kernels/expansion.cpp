#include "kernels/expansion.hpp"

#include "base/elementary.hpp"
#include "kernels/pack.hpp"

namespace linfast {
namespace {

using Wide = DoubleDouble<Vec>;

// Functions [first, first + count) of the inputs, less their shifts, go to the columns from `to`.
struct Job {
  Tile& inputs;
  Tile& tile;
  Index first, count, to;
  const double* shift;
  bool exact;
};

// Reads the inputs unshifted. Says whether they are all finite.
bool read_inputs(const Expansion& expansion, Index batch_rows, Tile& inputs) {
  const bool extended = inputs.precision() == Precision::extended;
  const std::vector<double> no_shift(extended ? inputs.data_columns() : 0);
  bool finite = true;
  Index to = 0;
  for (const Block& block : expansion.inputs) {
    for (Index from = 0; from < block.columns; from += kMaxStripColumns) {
      const Strip strip{&block, from, std::min(kMaxStripColumns, block.columns - from), to + from};
      const Packed packed = pack(strip, batch_rows, extended ? no_shift.data() : nullptr, inputs);
      finite &= packed.finite;
      for (Index j = 0; extended && !packed.has_residues && j < strip.count; ++j)
        std::fill_n(inputs.residue(strip.to + j), inputs.padded_rows(), 0.0);
    }
    to += block.columns;
  }
  return finite;
}

// A column starts from the partial product that it shares with the one before it, so a power costs
// one multiplication. The partial products of a short run of rows stay in the L1 cache.
bool compute(const Products& products, const Job& job) {
  constexpr Index kRun = 8;
  Wide partial[Products::kMostFactors][kRun];
  const Index rows = job.tile.padded_rows(), degree = products.degree;
  Bits bad{};
  for (Index row = 0; row < rows; row += kRun * kLanes) {
    const Index vectors = std::min(kRun, (rows - row) / kLanes);
    for (Index j = 0; j < job.count; ++j) {
      const Index* factors = products.factors.data() + (job.first + j) * degree;
      Index k = 0;
      while (j > 0 && k < degree && factors[k] >= 0 && factors[k] == factors[k - degree]) ++k;
      for (; k < degree && factors[k] >= 0; ++k) {
        const double* high = job.inputs.column(factors[k]) + row;
        const double* low = job.inputs.residue(factors[k]) + row;
        for (Index v = 0; v < vectors; ++v) {
          const Wide input{load(high + v * kLanes), load(low + v * kLanes)};
          partial[k][v] = k == 0 ? input : partial[k - 1][v] * input;
        }
      }
      double* to = job.tile.column(job.to + j) + row;
      double* residue = job.exact ? job.tile.residue(job.to + j) + row : nullptr;
      const Vec shift = splat(job.shift[j]);
      for (Index v = 0; v < vectors; ++v) {
        const Wide value = partial[k - 1][v];
        store(to + v * kLanes, residue ? value.hi : (value.hi - shift) + value.lo);
        if (residue) store(residue + v * kLanes, value.lo);
        bad |= non_finite(value.hi);
      }
    }
  }
  return !any(bad);
}

// Writes the number of each row's piece.
void find_pieces(const std::vector<double>& breaks, const double* x, Index rows, double* pieces) {
  if (std::ssize(breaks) > 16 * kLanes) {
    for (Index i = 0; i < rows; ++i)
      pieces[i] = static_cast<double>(std::ranges::upper_bound(breaks, x[i]) - breaks.begin());
    return;
  }
  for (Index i = 0; i < rows; i += kLanes) {
    const Vec v = load(x + i);
    Bits passed{};
    for (const double at : breaks) passed -= reinterpret_cast<Bits>(v >= at);
    store(pieces + i, __builtin_convertvector(passed, Vec));
  }
}

// `order` is a constant for cubics, which unrolls their loops.
template <class Order>
bool fill_pieces(const Piecewise& spline, const Job& job, Order order) {
  const double *x = job.inputs.column(0), *numbers = job.inputs.scratch(0), *shift = job.shift;
  const double* table = spline.pieces.data();
  const Index size = spline.piece_size(), stride = job.tile.stride();
  const Index rows = job.tile.rows, first = job.first, count = job.count;
  double* __restrict out = job.tile.column(job.to);
  bool finite = true;
  for (Index i = 0; i < rows; ++i) {
    const double* piece = table + static_cast<Index>(numbers[i]) * size;
    const double u = (x[i] - piece[0]) * piece[1];
    Index j = static_cast<Index>(piece[2]) - first;
    const double* coefficients = piece + 3;
    for (Index f = 0; f < order; ++f, ++j, coefficients += order) {
      if (j < 0 || j >= count) continue;
      double value = coefficients[0];
      for (Index k = 1; k < order; ++k) value = value * u + coefficients[k];
      out[j * stride + i] = value - shift[j];
      finite &= std::isfinite(value);
    }
  }
  return finite;
}

bool compute(const Piecewise& spline, const Job& job) {
  const Index rows = job.tile.padded_rows();
  for (Index j = 0; j < job.count; ++j) {
    double* to = job.tile.column(job.to + j);
    const Vec zero = splat(0 - job.shift[j]);
    for (Index i = 0; i < rows; i += kLanes) store(to + i, zero);
  }
  find_pieces(spline.breaks, job.inputs.column(0), rows, job.inputs.scratch(0));
  return spline.order == 4 ? fill_pieces(spline, job, std::integral_constant<Index, 4>{})
                           : fill_pieces(spline, job, spline.order);
}

bool compute(const Radial& radial, const Job& job) {
  constexpr double kFarthest = 140;  // smaller values are zero, so that no square underflows
  const Index rows = job.tile.padded_rows(), width = std::ssize(radial.scales);
  for (Index j = 0; j < job.count; ++j) {
    const double* centre = radial.centres.data() + (job.first + j) * width;
    double* to = job.tile.column(job.to + j);
    const Vec shift = splat(job.shift[j]);
    for (Index i = 0; i < rows; i += kLanes) {
      Vec squares{};
      for (Index k = 0; k < width; ++k) {
        const Vec gap = (load(job.inputs.column(k) + i) - centre[k]) * radial.scales[k];
        squares = multiply_add(gap, gap, squares);
      }
      const auto near = squares < kFarthest;
      store(to + i, keep(near, exp(-keep(near, squares))) - shift);
    }
  }
  return true;
}

void spread_missing(const Job& job) {
  for (Index i = 0; i < job.tile.padded_rows(); i += kLanes) {
    Vec taint{};  // zero, or NaN
    for (Index k = 0; k < job.inputs.data_columns(); ++k)
      taint += load(job.inputs.column(k) + i) * 0.0;
    for (Index j = job.to; j < job.to + job.count; ++j)
      store(job.tile.column(j) + i, load(job.tile.column(j) + i) + taint);
  }
}

Index input_columns(const Expansion& expansion) {
  Index count = 0;
  for (const Block& block : expansion.inputs) count += block.columns;
  return count;
}

}  // namespace

// The functions of one input are consistent with each other however coarsely it was stored.
double Expansion::roundoff() const {
  double coarsest = std::holds_alternative<Products>(functions) ? 0x1p-53 : 0x1p-50;
  if (input_columns(*this) == 1) return coarsest;
  for (const Block& block : inputs) coarsest = std::max(coarsest, block.roundoff());
  return coarsest;
}

bool expand(const Strip& strip, Index batch_rows, const double* shift, bool exact, Tile& tile) {
  const Expansion& expansion = *strip.block->expansion;
  const bool wide = std::holds_alternative<Products>(expansion.functions);
  Tile inputs(input_columns(expansion), 0, tile.rows,
              wide ? Precision::extended : Precision::plain);
  inputs.first_row = tile.first_row;
  inputs.rows = tile.rows;
  const bool complete = read_inputs(expansion, batch_rows, inputs);

  const Job job{inputs, tile, expansion.first + strip.from, strip.count, strip.to, shift, exact};
  const bool finite = std::visit([&](const auto& functions) { return compute(functions, job); },
                                 expansion.functions);
  if (!complete) spread_missing(job);
  for (Index j = strip.to; j < strip.to + strip.count; ++j) {
    std::fill(tile.column(j) + tile.rows, tile.column(j) + tile.padded_rows(), 0.0);
    if (exact && !wide) std::fill_n(tile.residue(j), tile.padded_rows(), 0.0);
  }
  return complete && finite;
}

double read_expanded(const Block& block, Index row, Index column) {
  Tile tile(1, 0, 1, Precision::plain);
  tile.first_row = row;
  tile.rows = 1;
  pack({&block, column, 1, 0}, row + 1, nullptr, tile);
  return tile.column(0)[0];
}

}  // namespace linfast
