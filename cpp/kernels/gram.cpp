#include "kernels/gram.hpp"

#include "runtime/parallel.hpp"

namespace linfast {
namespace {

using Patch = Gram::Patch;

// One side of a patch: some adjacent columns of the tile.
struct Side {
  const double *values, *residues, *norms;
};

struct Extent {
  Index rows, stride;
};

// A kernel holds a patch in registers, each entry as a vector of partial sums. A patch on the
// diagonal computes only its upper half, so no product is wasted.
template <int Rows, int Columns, bool Diagonal, class F>
LINFAST_INLINE void for_patch(F&& f) {
  unroll<Columns>([&](auto c) LINFAST_INLINE_LAMBDA {
    unroll<Diagonal ? c + 1 : Rows>([&](auto r) LINFAST_INLINE_LAMBDA { f(r, c); });
  });
}

// Calls f(first, count) for the runs of up to kLanes entries that make up a patch.
template <int Entries, class F>
LINFAST_INLINE void for_runs(F&& f) {
  unroll<divide_up(Entries, kLanes)>([&](auto run) LINFAST_INLINE_LAMBDA {
    f(run * kLanes, std::integral_constant<int, std::min(kLanes, Entries - run * kLanes)>{});
  });
}

// Makes the compiler hold a value in a register, where it would load it again for each use.
LINFAST_INLINE Vec load_once(const double* from) {
  Vec v = load(from);
#if defined(__x86_64__)
  asm("" : "+v"(v));
#endif
  return v;
}

// Calls product(r, c, row, a, b) for each entry of a patch and each vector of rows.
template <int Rows, int Columns, bool Diagonal, class F>
LINFAST_INLINE void for_products(Extent tile, Side left, Side right, Lookahead::Cursor& ahead,
                                 F&& product) {
  Prefetch first = ahead.take(), second = ahead.take();
  const double *x = left.values, *y = right.values, *const end = x + tile.rows;
  do {
    first.advance();
    second.advance();
    Vec a[Rows], b{};
    unroll<Rows>([&](auto r) LINFAST_INLINE_LAMBDA { a[r] = load_once(x + r * tile.stride); });
    for_patch<Rows, Columns, Diagonal>([&](auto r, auto c) LINFAST_INLINE_LAMBDA {
      if constexpr (r == 0 && Diagonal) b = a[c];
      if constexpr (r == 0 && !Diagonal) b = load_once(y + c * tile.stride);
      product(r, c, x - left.values, a[r], b);
    });
    x += kLanes;
    y += kLanes;
  } while (x != end);
}

struct PlainKernel {
  static constexpr int kSide = kRegisters == 32 ? 5 : 3;

  static Extended entry(const Patch& patch, Index at) { return patch.plain[at]; }

  template <int Rows, int Columns, bool Diagonal>
  static LINFAST_INLINE void run(Extent tile, Side left, Side right, Lookahead::Cursor& ahead,
                                 Patch& patch) {
    Vec sums[Columns * kSide];
    unroll<Columns * kSide>([&](auto at) LINFAST_INLINE_LAMBDA { sums[at] = Vec{}; });
    for_products<Rows, Columns, Diagonal>(
        tile, left, right, ahead, [&](auto r, auto c, Index, Vec a, Vec b) LINFAST_INLINE_LAMBDA {
          sums[c * kSide + r] = multiply_add(a, b, sums[c * kSide + r]);
        });
    for_runs<Columns * kSide>([&](int at, auto count) LINFAST_INLINE_LAMBDA {
      store(patch.plain + at, load(patch.plain + at) + lane_sums<count>(sums + at));
    });
  }
};

// Each sum starts at a bias of three times the largest size that it can reach. It then stays within
// a factor of two of itself, so the change that a product makes to it is known exactly, and so is
// the part of the product that was rounded away. Those parts are summed beside it.
template <bool Residues>
struct ExtendedKernel {
  static constexpr int kSide = kRegisters == 32 ? 3 : 2;

  static Extended entry(const Patch& patch, Index at) {
    return {patch.extended[0][at], patch.extended[1][at]};
  }

  static LINFAST_INLINE void accumulate(Vec a, Vec b, Vec& high, Vec& low) {
    if constexpr (kHasFma) {
      const Vec next = multiply_add(a, b, high);
      low += multiply_add(a, b, high - next);
      high = next;
    } else {
      const auto product = DoubleDouble<Vec>::product(a, b);
      const Vec next = high + product.hi;
      low += (product.hi + (high - next)) + product.lo;
      high = next;
    }
  }

  template <int Rows, int Columns, bool Diagonal>
  static LINFAST_INLINE void run(Extent tile, Side left, Side right, Lookahead::Cursor& ahead,
                                 Patch& patch) {
    Vec high[Columns * kSide], low[Columns * kSide];
    unroll<Columns * kSide>([&](auto at) LINFAST_INLINE_LAMBDA { high[at] = low[at] = Vec{}; });
    const auto add_bias = [&](double times) LINFAST_INLINE_LAMBDA {
      for_patch<Rows, Columns, Diagonal>([&](auto r, auto c) LINFAST_INLINE_LAMBDA {
        high[c * kSide + r] += splat(left.norms[r]) * times * splat(right.norms[c]);
      });
    };
    add_bias(3.01);
    for_products<Rows, Columns, Diagonal>(
        tile, left, right, ahead,
        [&](auto r, auto c, Index row, Vec a, Vec b) LINFAST_INLINE_LAMBDA {
          accumulate(a, b, high[c * kSide + r], low[c * kSide + r]);
          if constexpr (Residues)
            low[c * kSide + r] += multiply_add(a, load(right.residues + c * tile.stride + row),
                                               b * load(left.residues + r * tile.stride + row));
        });
    asm("" ::: "memory");  // recomputing the biases frees their registers for the loop
    add_bias(-3.01);
    for_runs<Columns * kSide>([&](int at, auto count) LINFAST_INLINE_LAMBDA {
      double *to_high = patch.extended[0] + at, *to_low = patch.extended[1] + at;
      const auto total = DoubleDouble<Vec>{load(to_high), load(to_low)} +
                         DoubleDouble<Vec>{lane_sums<count>(high + at), lane_sums<count>(low + at)};
      store(to_high, total.hi);
      store(to_low, total.lo);
    });
  }
};

// The matrix is covered in panels of columns that stay in the L2 cache while each row of patches
// above them passes by.
constexpr Index kPanelColumns = 180;

// Patches [from, to) of the patch row i.
template <class Kernel>
__attribute__((noinline)) void run_row(const Tile& tile, const double* norms, Index i, Index from,
                                       Index to, Lookahead::Cursor& cursor, Patch* patches) {
  constexpr int kSide = Kernel::kSide;
  const Extent extent{tile.padded_rows(), tile.stride()};
  const Index whole = tile.width() / kSide, rest = tile.width() % kSide;
  const bool extended = tile.precision() == Precision::extended;
  const auto side = [&](Index patch) -> Side {
    const Index j = patch * kSide;
    return {tile.column(j), extended ? tile.residue(j) : nullptr, extended ? norms + j : nullptr};
  };
  const Side left = side(i);
  Lookahead::Cursor ahead = cursor;
  Index j = from;
  if (j == i && j < whole)
    Kernel::template run<kSide, kSide, true>(extent, left, left, ahead, patches[j++]);
  // In a wide tile the next row's columns have left the L2 cache. Each patch recalls a few lines.
  const Index recalled =
      tile.width() > kPanelColumns ? divide_up(kSide * extent.stride, 8 * (to - from)) : 0;
  Prefetch next_left{reinterpret_cast<std::uintptr_t>(left.values + kSide * extent.stride),
                     kCacheLine};
  for (const Index end = std::min(to, whole); j < end; ++j) {
    for (Index line = 0; line < recalled; ++line) next_left.advance();
    Kernel::template run<kSide, kSide, false>(extent, left, side(j), ahead, patches[j]);
  }
  unroll<kSide - 1>([&](auto k) LINFAST_INLINE_LAMBDA {
    if (j == to || rest != k + 1) return;
    if (j == i)
      return Kernel::template run<k + 1, k + 1, true>(extent, left, left, ahead, patches[j]);
    Kernel::template run<kSide, k + 1, false>(extent, left, side(j), ahead, patches[j]);
  });
  cursor = ahead;
}

template <class Kernel>
void run_panels(const Tile& tile, const double* norms, Lookahead& lookahead, int threads,
                Triangle<Patch>& patches) {
  constexpr Index kPanel = kPanelColumns / Kernel::kSide;
  const Index size = patches.size(), panels = divide_up(size, kPanel);
  const auto run_panel = [&](Index panel, Lookahead::Cursor& ahead) {
    const Index to = size - panel * kPanel, from = std::max<Index>(0, to - kPanel);
    for (Index i = 0; i < to; ++i)
      run_row<Kernel>(tile, norms, i, std::max(i, from), to, ahead, patches.row(i));
  };
  if (threads > 1) {
    parallel_for(panels, threads, [&](Index panel, int) {
      Lookahead::Cursor nothing;
      run_panel(panel, nothing);
    });
  } else {
    Lookahead::Cursor ahead = lookahead.spread(size * (size + 1), tile.rows);
    for (Index panel = 0; panel < panels; ++panel) run_panel(panel, ahead);
  }
}

template <class Kernel>
void add_patches(const Triangle<Patch>& patches, Triangle<Extended>& total) {
  constexpr Index kSide = Kernel::kSide;
  const Index width = total.size();
  Buffer<Extended> row(patches.size() * kSide);
  for (Index i = 0; i < width; ++i) {
    for (Index patch = i / kSide; patch < patches.size(); ++patch)
      for (Index c = 0; c < kSide; ++c)
        row[patch * kSide + c] =
            Kernel::entry(patches.row(i / kSide)[patch], c * kSide + i % kSide);
    add_scaled(1.0, row.data() + i, total.row(i) + i, width - i);
  }
}

constexpr int kExtendedSide = ExtendedKernel<false>::kSide;

}  // namespace

Gram::Gram(Index width, Precision precision)
    : precision_(precision),
      patches_(
          divide_up(width, precision == Precision::plain ? PlainKernel::kSide : kExtendedSide)),
      norms_(precision == Precision::plain ? 0 : width) {}

void Gram::measure_norms(const Tile& tile) {
  const Index rows = tile.padded_rows();
  for (Index j = 0; j < tile.width(); ++j) {
    const double* column = tile.column(j);
    Vec squares[4] = {};
    Index i = 0;
    const auto add = [&](auto k) LINFAST_INLINE_LAMBDA {
      squares[k] = multiply_add(load(column + i), load(column + i), squares[k]);
      i += kLanes;
    };
    while (i + 4 * kLanes <= rows) unroll<4>(add);
    while (i < rows) add(0);
    norms_[j] = std::sqrt(sum(squares[0] + squares[1] + (squares[2] + squares[3])));
    if (norms_[j] > 0x1p-490) continue;

    // Squares that underflow leave a trace, so that the column is not taken for a constant.
    Bits digits{};
    for (i = 0; i < rows; i += kLanes) digits |= reinterpret_cast<Bits>(load(column + i) != 0);
    const Index patch = j / kExtendedSide, diagonal = j % kExtendedSide * (kExtendedSide + 1);
    if (any(digits)) patches_.at(patch, patch).extended[0][diagonal] += 0x1p-960;
  }
}

void Gram::add(const Tile& tile, Lookahead& lookahead, int threads) {
  if (precision_ == Precision::plain)
    return run_panels<PlainKernel>(tile, nullptr, lookahead, threads, patches_);
  measure_norms(tile);
  const auto run =
      tile.has_residues ? run_panels<ExtendedKernel<true>> : run_panels<ExtendedKernel<false>>;
  run(tile, norms_.data(), lookahead, threads, patches_);
}

void Gram::add_to(Triangle<Extended>& total) const {
  if (precision_ == Precision::plain) return add_patches<PlainKernel>(patches_, total);
  add_patches<ExtendedKernel<false>>(patches_, total);
}

}  // namespace linfast
