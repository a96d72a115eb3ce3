#include "moments/reader.hpp"

#include "base/errors.hpp"
#include "kernels/expansion.hpp"
#include "runtime/parallel.hpp"

namespace linfast {
namespace {

// Calls f for the block or, if it is an expansion, for the stored blocks behind it.
template <class F>
void for_stored(const Block& block, const F& f) {
  if (!block.expansion) return f(block);
  for (const Block& input : block.expansion->inputs) for_stored(input, f);
}

}  // namespace

Reader::Reader(const Batch& batch, const double* shift, Index tile_rows, Precision precision)
    : batch_(batch),
      shift_(shift),
      tile_rows_(tile_rows),
      tile_(batch.columns(), std::ssize(batch.terms), std::min(tile_rows, batch.rows), precision) {
  Index to = 0;
  strips_.reserve(batch.blocks.size());
  for (const Block& block : batch.blocks) {
    for (Index from = 0; from < block.columns; from += kMaxStripColumns)
      strips_.push_back(
          {&block, from, std::min(kMaxStripColumns, block.columns - from), to + from});
    to += block.columns;
  }
  packed_.resize(strips_.size());

  const auto look_ahead_in = [&](const Block& block) {
    const Index step = block.row_stride, row_bytes = block.columns * std::abs(block.column_stride);
    if (step <= 0 || batch.rows <= tile_rows) return;
    if (block.columns > 1 && row_bytes <= step && step <= 2 * row_bytes) {
      lookahead_.add(block.data, step);
    } else if (step <= kCacheLine) {
      for (Index j = 0; j < block.columns; ++j) lookahead_.add(block.at(0, j), step);
    }
  };
  for (const Block& block : batch.blocks) for_stored(block, look_ahead_in);
  if (batch.weights) look_ahead_in(*batch.weights);
}

Tile& Reader::read(Index first_row, int threads) {
  const Index rows = std::min(tile_rows_, batch_.rows - first_row);
  const bool scale_is_ready = tile_.unit_scale && tile_.rows == rows;
  tile_.first_row = first_row;
  tile_.rows = tile_.present = rows;
  tile_.dropped = 0;
  tile_.unit_scale = !batch_.weights;

  const auto pack_strip = [&](Index s, int = 0) {
    packed_[s] = pack(strips_[s], batch_.rows, shift_, tile_);
  };
  if (threads > 1) {
    parallel_for(std::ssize(strips_), threads, pack_strip);
  } else {
    for (Index s = 0; s < std::ssize(strips_); ++s) pack_strip(s);
  }

  bool finite = true;
  if (batch_.weights) {
    finite = read_weights();
  } else if (!scale_is_ready) {
    std::fill_n(tile_.scale(), rows, 1.0);
    std::fill(tile_.scale() + rows, tile_.scale() + tile_.padded_rows(), 0.0);
  }
  for (Index t = 0; t < tile_.terms(); ++t) finite &= read_term(t);
  tile_.has_residues = false;
  for (const Packed& packed : packed_) {
    finite &= packed.finite;
    tile_.has_residues |= packed.has_residues;
  }
  if (tile_.has_residues) complete_residues();
  if (!finite) screen_rows();
  return tile_;
}

// Says whether all the scales are finite. That of a negative weight is NaN.
bool Reader::read_weights() {
  pack({&*batch_.weights, 0, 1, tile_.data_columns()}, batch_.rows, nullptr, tile_);
  double* scale = tile_.scale();
  Bits bad{}, present{};
  for (Index i = 0, rows = tile_.padded_rows(); i < rows; i += kLanes) {
    const Vec root = square_root(load(scale + i));
    store(scale + i, root);
    bad |= non_finite(root);
    present -= reinterpret_cast<Bits>(root != 0);
  }
  tile_.present = 0;
  for (int lane = 0; lane < kLanes; ++lane) tile_.present += present[lane];
  return !any(bad);
}

// Says whether no value and no code is missing.
bool Reader::read_term(Index t) {
  const Term& term = batch_.terms[t];
  const Index column = tile_.width() + t, rows = tile_.rows;
  double* values = tile_.column(column);
  bool complete = true;
  if (term.values) {
    complete = pack({&*term.values, 0, 1, column}, batch_.rows, nullptr, tile_).finite;
  } else {
    std::fill_n(values, rows, 1.0);
    std::fill(values + rows, values + tile_.padded_rows(), 0.0);
  }
  const std::int32_t* codes = term.codes + tile_.first_row;
  std::uint32_t largest = 0;
  for (Index i = 0; i < rows; ++i)
    largest = std::max(largest, static_cast<std::uint32_t>(codes[i]));
  if (largest < term.levels) return complete;
  for (Index i = 0; i < rows; ++i)
    if (static_cast<std::uint32_t>(codes[i]) >= term.levels && !std::isinf(values[i]))
      values[i] = std::nan("");
  return false;
}

void Reader::complete_residues() {
  const Index rows = tile_.padded_rows();
  for (std::size_t s = 0; s < strips_.size(); ++s)
    for (Index j = 0; j < strips_[s].count && !packed_[s].has_residues; ++j)
      std::fill_n(tile_.residue(strips_[s].to + j), rows, 0.0);
  std::fill_n(tile_.residue(tile_.data_columns()), rows, 0.0);
}

// Clears the rows that hold a value that is not finite, or throws.
void Reader::screen_rows() {
  tile_.unit_scale = false;
  const Index width = tile_.width() + tile_.terms();
  // Exact shifting and basis functions turn an infinity into NaN, and so hide the difference.
  const bool only_missing =
      batch_.missing == Missing::drop && tile_.precision() == Precision::plain && !batch_.expands();
  for (Index i = 0, rows = tile_.padded_rows(); i < rows; i += kLanes) {
    Bits bad{};
    for (Index j = 0; j < width; ++j) bad |= non_finite(load(tile_.column(j) + i));
    if (!any(bad)) continue;

    // NaN from a missing value is by far the commonest, and needs no look at the stored values.
    Bits infinite = non_finite(load(tile_.scale() + i));
    for (Index j = 0; j < width; ++j) {
      const Vec v = load(tile_.column(j) + i);
      infinite |= reinterpret_cast<Bits>(v == v) & non_finite(v);
      if (j != tile_.data_columns()) store(tile_.column(j) + i, keep(bad == 0, v));
      if (tile_.has_residues && j < tile_.width())
        store(tile_.residue(j) + i, keep(bad == 0, load(tile_.residue(j) + i)));
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      double& scale = tile_.scale()[i + lane];
      if (!bad[lane] || scale == 0) continue;
      if (!only_missing || infinite[lane]) check_row(batch_, tile_.first_row + i + lane);
      scale = 0;
      --tile_.present;
      ++tile_.dropped;
    }
  }
}

void check_row(const Batch& batch, Index row) {
  bool has_missing = false;
  const auto check = [&](double value, Index column) {
    if (std::isinf(value)) throw DataError(Fault::infinite, row, column);
    if (std::isnan(value) && batch.missing == Missing::raise)
      throw DataError(Fault::missing, row, column);
    has_missing |= std::isnan(value);
  };
  Index column = 0, largest_column = 0;
  double largest = 0;
  // An expansion's k-th input is reported as its k-th column, as far as it has columns.
  const auto check_block = [&](const Block& block) {
    Index k = 0;
    for_stored(block, [&](const Block& stored) {
      for (Index j = 0; j < stored.columns; ++j) {
        const double value = read_value(stored, row, j);
        const Index at = column + std::min(k++, block.columns - 1);
        check(value, at);
        if (std::abs(value) > largest)
          std::tie(largest, largest_column) = std::pair(std::abs(value), at);
      }
    });
  };
  for (const Block& block : batch.blocks) {
    check_block(block);
    column += block.columns;
  }
  for (const Term& term : batch.terms) {
    if (term.values) check_block(*term.values);
    check(static_cast<std::uint32_t>(term.codes[row]) < term.levels ? 0 : std::nan(""), column++);
  }
  if (batch.weights) {
    const double weight = read_value(*batch.weights, row, 0);
    check(weight, DataError::kWeights);
    if (weight < 0) throw DataError(Fault::negative_weight, row, DataError::kWeights);
  }
  if (!has_missing)
    throw DataError(Fault::too_large, row, largest_column);  // arithmetic on it overflowed
}

}  // namespace linfast
