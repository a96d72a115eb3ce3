#include "kernels/pack.hpp"

#include <bit>
#include <limits>
#include <type_traits>

#include "kernels/expansion.hpp"

namespace linfast {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct Half {
  std::uint16_t bits;
};
struct Flag {
  std::uint8_t byte;
};
struct Ticks {
  std::int64_t count;
};

template <class F>
auto with_type(Type type, F f) {
  switch (type) {
    case Type::float16: return f(Half{});
    case Type::float32: return f(float{});
    case Type::long_double: return f(0.0L);
    case Type::boolean: return f(Flag{});
    case Type::int8: return f(std::int8_t{});
    case Type::int16: return f(std::int16_t{});
    case Type::int32: return f(std::int32_t{});
    case Type::int64: return f(std::int64_t{});
    case Type::uint8: return f(std::uint8_t{});
    case Type::uint16: return f(std::uint16_t{});
    case Type::uint32: return f(std::uint32_t{});
    case Type::uint64: return f(std::uint64_t{});
    case Type::time: return f(Ticks{});
    default: return f(double{});
  }
}

template <class T, bool Swapped = false>
LINFAST_INLINE T read(const std::byte* at) {
  std::byte bytes[sizeof(T)];
  std::memcpy(bytes, at, sizeof bytes);
  if constexpr (Swapped) std::reverse(bytes, bytes + sizeof bytes);
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
constexpr bool kExceedsDouble = sizeof(T) >= 8 && !std::is_same_v<T, double>;

// The value as the exact sum of two doubles. `tick` is the length of one in seconds.
template <class T>
LINFAST_INLINE Extended widen(T value, Extended tick) {
  if constexpr (std::is_same_v<T, Half>) {
    const std::uint64_t sign = value.bits >> 15, magnitude = value.bits & 0x7fff;
    const std::uint64_t special = magnitude >= 0x7c00 ? 0x7ff : 0;
    return std::bit_cast<double>(sign << 63 | special << 52 | magnitude << 42) * 0x1p1008;
  } else if constexpr (std::is_same_v<T, Flag>) {
    return value.byte != 0;
  } else if constexpr (std::is_same_v<T, Ticks>) {
    const Extended seconds = widen(value.count, tick) * tick;
    return {value.count == std::numeric_limits<std::int64_t>::min() ? kNaN : seconds.hi,
            seconds.lo};
  } else if constexpr (std::is_same_v<T, long double>) {
    const auto high = static_cast<double>(value);
    return {high, std::isfinite(high) ? static_cast<double>(value - high) : 0};
  } else if constexpr (kExceedsDouble<T>) {
    return Extended::ordered_sum(static_cast<double>(value & ~T{2047}),
                                 static_cast<double>(value & T{2047}));
  } else {
    return static_cast<double>(value);
  }
}

Extended tick_of(const Block& block) {
  return block.type == Type::time ? Extended(block.seconds) / block.ticks : 1.0;
}

// Where a strip's rows [first, last) of the tile come from and go to.
struct Job {
  const Strip& strip;
  const double* shift;  // of the strip's first column
  Tile& tile;
  Index first, last;
  bool exact;  // keep what a double cannot hold in the residues

  const std::byte* from(Index row, Index j) const {
    return strip.block->at(tile.first_row + row, strip.from + j);
  }
  double* to(Index j) const { return tile.column(strip.to + j); }
};

// The loop that serves any type and layout. Compilers vectorise it where `stride` is a constant.
template <class T, bool Swapped>
LINFAST_INLINE void convert(const Job& job, Index j, Index stride) {
  const std::byte* from = job.from(0, j);
  double* __restrict to = job.to(j);
  const Extended tick = tick_of(*job.strip.block);
  const double shift = job.shift[j];
  const Index first = job.first, last = job.last;
  if (kExceedsDouble<T> && job.exact) {
    double* __restrict residue = job.tile.residue(job.strip.to + j);
    for (Index i = first; i < last; ++i) {
      const Extended value = widen(read<T, Swapped>(from + i * stride), tick);
      to[i] = value.hi;
      residue[i] = value.lo;
    }
    return;
  }
  for (Index i = first; i < last; ++i) {
    const Extended value = widen(read<T, Swapped>(from + i * stride), tick);
    to[i] = kExceedsDouble<T> ? (value.hi - shift) + value.lo : value.hi - shift;
  }
}

// Also pads, and checks the rows from `first` on.
template <class T>
Bits pack_any(const Job& job) {
  const Block& block = *job.strip.block;
  const Index padded = job.tile.padded_rows();
  Bits bad{};
  if (job.first == padded) return bad;
  for (Index j = 0; j < job.strip.count; ++j) {
    if (block.byte_swapped) {
      convert<T, true>(job, j, block.row_stride);
    } else if (block.row_stride == sizeof(T)) {
      convert<T, false>(job, j, sizeof(T));
    } else {
      convert<T, false>(job, j, block.row_stride);
    }
    double* to = job.to(j);
    for (Index i = job.last; i < padded; ++i) to[i] = 0;
    for (Index i = job.first; i < padded; i += kLanes) bad |= non_finite(load(to + i));
  }
  return bad;
}

// The copying loops prefetch the same place in the next tile, except in wide tiles: there the Gram
// kernel has the time to do it, and the cache has no room for it yet. With shorter vectors it has
// the time at fewer columns.
bool prefetches(const Job& job) { return job.tile.width() <= (kLanes == 8 ? 64 : 16); }

template <class T>
Bits pack_contiguous_columns(const Job& job) {
  constexpr Index kBytes = kLanes * sizeof(T);
  Bits bad{};
  const Index last = job.last, ahead = last * Index{sizeof(T)};
  const bool prefetch = prefetches(job);
  for (Index j = 0; j < job.strip.count; ++j) {
    const std::byte* from = job.from(0, j);
    double *to = job.to(j), *const end = to + last;
    const Vec shift = splat(job.shift[j]);
    const auto copy = [&](auto vectors) LINFAST_INLINE_LAMBDA {
      Vec total{};  // is finite only if every value is
      unroll<vectors>([&](auto k) LINFAST_INLINE_LAMBDA {
        if (prefetch && k * kBytes % kCacheLine == 0) __builtin_prefetch(from + ahead + k * kBytes);
        const Vec v = load_as_double<T>(from + k * kBytes) - shift;
        store(to + k * kLanes, v);
        total = k == 0 ? v : total + v;
      });
      bad |= non_finite(total);
      from += vectors * kBytes;
      to += vectors * kLanes;
    };
    while (end - to >= 4 * kLanes) copy(std::integral_constant<int, 4>{});
    while (to != end) copy(std::integral_constant<int, 1>{});
  }
  return bad;
}

// Transposes `Count` columns from j on, in rows [first, last). Reads kLanes values of each row.
template <class T, int Count>
LINFAST_INLINE Bits transpose_rows(const Job& job, Index j, Index first, Index last) {
  const Index row_stride = job.strip.block->row_stride, stride = job.tile.stride();
  const std::byte* from = job.from(first, j);
  double* to = job.to(j);
  Vec shift[Count];
  unroll<Count>([&](auto k) LINFAST_INLINE_LAMBDA { shift[k] = splat(job.shift[j + k]); });
  const Index ahead = job.last * row_stride;
  const bool prefetch = prefetches(job);
  Bits bad{};
  for (Index i = first; i < last; i += kLanes) {
    Vec v[kLanes], total{};
    if (prefetch)
      unroll<divide_up(Count * kLanes * sizeof(T), kCacheLine)>([&](auto k) LINFAST_INLINE_LAMBDA {
        __builtin_prefetch(from + ahead + j * (kLanes - 1) * sizeof(T) + k * kCacheLine);
      });
    unroll<kLanes>([&](auto k) LINFAST_INLINE_LAMBDA {
      v[k] = load_as_double<T>(from);
      from += row_stride;
    });
    transpose(v);
    unroll<Count>([&](auto k) LINFAST_INLINE_LAMBDA {
      const Vec shifted = v[k] - shift[k];
      store(to + k * stride + i, shifted);
      total = k == 0 ? shifted : total + shifted;
    });
    bad |= non_finite(total);
  }
  return bad;
}

template <class T>
Bits pack_contiguous_rows(const Job& job) {
  constexpr Index kRowsAtOnce = 32;
  const Index count = job.strip.count, whole = count / kLanes * kLanes;
  const Index step = whole ? kRowsAtOnce : job.last;
  Bits bad{};
  for (Index first = 0; first < job.last; first += step) {
    const Index last = std::min(first + step, job.last);
    for (Index j = 0; j < whole; j += kLanes) bad |= transpose_rows<T, kLanes>(job, j, first, last);
    unroll<kLanes - 1>([&](auto k) LINFAST_INLINE_LAMBDA {
      if (count - whole == k + 1) bad |= transpose_rows<T, k + 1>(job, whole, first, last);
    });
  }
  return bad;
}

// Takes as many whole vectors of rows as it safely can, and leaves the rest in `job`.
template <class T>
Bits pack_floats(Job& job, Index batch_rows) {
  const Block& block = *job.strip.block;
  constexpr Index kSize = sizeof(T);
  const Index rows = job.last;
  Bits bad{};
  if (block.row_stride == kSize) {
    job.last = rows / kLanes * kLanes;
    bad = pack_contiguous_columns<T>(job);
  } else if (block.has_contiguous_rows()) {
    const Index readable = rows_readable_by_vectors(block, batch_rows) - job.tile.first_row;
    job.last = std::clamp<Index>(readable, 0, rows) / kLanes * kLanes;
    bad = pack_contiguous_rows<T>(job);
  } else {
    return bad;
  }
  job.first = std::exchange(job.last, rows);
  return bad;
}

bool hide_masked(const Strip& strip, Tile& tile) {
  const Mask mask = strip.block->mask;
  const Index rows = tile.rows, first = tile.first_row;
  bool found = false;
  for (Index j = 0; j < strip.count; ++j) {
    double* to = tile.column(strip.to + j);
    const Index start =
        mask.offset + first * mask.row_stride + (strip.from + j) * mask.column_stride;
    for (Index i = 0; i < rows; ++i) {
      // Missing values are mostly rare, so runs of eight present ones are skipped at once.
      const Index at = start + i;
      if (mask.row_stride == 1 && i + 8 <= rows &&
          (mask.bitmap
               ? at % 8 == 0 && mask.data[at / 8] == 0xff
               : read<std::uint64_t>(reinterpret_cast<const std::byte*>(mask.data + at)) == 0)) {
        i += 7;
      } else if (mask.hides(first + i, strip.from + j)) {
        to[i] = kNaN;
        found = true;
      }
    }
  }
  return found;
}

// Subtracts the shifts from a strip that was packed without them. Says if any result is inexact.
bool shift_exactly(const Strip& strip, const double* shift, Tile& tile) {
  const bool has_residues = strip.block->exceeds_double();
  const Index rows = tile.rows, padded = tile.padded_rows();
  Bits inexact{};
  for (Index j = strip.to; j < strip.to + strip.count; ++j) {
    if (shift[j] == 0 && !has_residues) continue;
    double *value = tile.column(j), *residue = tile.residue(j);
    std::fill(value + rows, value + padded, shift[j]);
    std::fill(residue + rows, residue + padded, 0.0);
    const Vec negated = splat(-shift[j]);
    for (Index i = 0; i < padded; i += kLanes) {
      auto v = DoubleDouble<Vec>::sum(load(value + i), negated);
      if (has_residues) v = DoubleDouble<Vec>::sum(v.hi, v.lo + load(residue + i));
      store(value + i, v.hi);
      store(residue + i, v.lo);
      inexact |= bits(v.lo) << 1;
    }
  }
  if (!any(inexact)) return false;
  for (Index j = strip.to; j < strip.to + strip.count; ++j)
    if (shift[j] == 0 && !has_residues) std::fill_n(tile.residue(j), padded, 0.0);
  return true;
}

}  // namespace

Packed pack(const Strip& strip, Index batch_rows, const double* shift, Tile& tile) {
  static constexpr double kNoShift[kMaxStripColumns] = {};
  const Block& block = *strip.block;
  const bool exact = shift && tile.precision() == Precision::extended;
  Job job{strip, exact || !shift ? kNoShift : shift + strip.to, tile, 0, tile.rows, exact};
  if (block.expansion) {
    const bool finite = expand(strip, batch_rows, job.shift, exact, tile);
    return {finite, exact && shift_exactly(strip, shift, tile)};
  }

  Bits bad{};
  if (!block.byte_swapped && block.type == Type::float64)
    bad = pack_floats<double>(job, batch_rows);
  if (!block.byte_swapped && block.type == Type::float32) bad = pack_floats<float>(job, batch_rows);
  bad |= with_type(block.type, [&]<class T>(T) { return pack_any<T>(job); });

  Packed packed{.finite = !any(bad)};
  if (block.mask.data && hide_masked(strip, tile)) packed.finite = false;
  if (exact) packed.has_residues = shift_exactly(strip, shift, tile);
  return packed;
}

double read_value(const Block& block, Index row, Index column) {
  if (block.expansion) return read_expanded(block, row, column);
  if (block.mask.data && block.mask.hides(row, column)) return kNaN;
  return with_type(block.type, [&]<class T>(T) {
    const std::byte* at = block.at(row, column);
    return widen(block.byte_swapped ? read<T, true>(at) : read<T>(at), tick_of(block)).hi;
  });
}

Index rows_readable_by_vectors(const Block& block, Index rows) {
  const Index overrun = round_up(block.columns, kLanes) - block.columns;
  return rows - divide_up(overrun * block.column_stride, block.row_stride);
}

Index Block::item_size() const {
  return with_type(type, [](auto value) { return Index{sizeof value}; });
}

double Block::roundoff() const {
  if (expansion) return expansion->roundoff();
  return with_type(type, []<class T>(T) {
    if constexpr (std::is_same_v<T, Half>) return 0x1p-11;
    // Integers are exact, but the sums cannot see them finer than this.
    if constexpr (!std::is_floating_point_v<T>) return 0x1p-80;
    // Long doubles mostly hold values that were computed as doubles.
    return std::is_same_v<T, float> ? 0x1p-24 : 0x1p-53;
  });
}

}  // namespace linfast
