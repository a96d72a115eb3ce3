#include "smoothers/local_sums.hpp"

#include "base/elementary.hpp"

namespace linfast {
namespace {

constexpr int kMaxTerms = kMaxDimensions + 1;
constexpr int packed(int i, int j) { return i * (i + 1) / 2 + j; }  // for j <= i

// With k the kernel, w the weight and z = (1, x - anchor): the sums of k w z z', k^2 w z z',
// k w y z and |k w| z^2, one after another.
struct Layout {
  constexpr explicit Layout(int count)
      : terms(count),
        squared(packed(count, 0)),
        targets(2 * squared),
        sizes(targets + count),
        size(sizes + count) {}
  int terms, squared, targets, sizes, size;
};

LINFAST_INLINE Vec kernel_at(const Window& window, Vec distance, double inverse_radius) {
  const Vec u = distance * inverse_radius;
  switch (window.kernel) {
    case Kernel::gaussian: {
      const Vec power = (window.offset - distance) * (0.5 * inverse_radius);
      return keep(power > -700, exp(keep(power > -700, power)));
    }
    case Kernel::tricube: {
      const Vec base = 1 - u * square_root(u);
      return keep(distance < window.radius, base * base * base);
    }
    case Kernel::epanechnikov: return keep(distance < window.radius, 1 - u);
    default: return splat(1);
  }
}

LINFAST_INLINE Vec magnitude(Vec v) { return from_bits(bits(v) & ~bits(splat(-0.0))); }

// A Gaussian is a product over the axes, so on a grid of proxies it can be summed an axis at a
// time. Vectors run along the first axis, the inner loop along the second.
template <int D, bool Linear>
LINFAST_INLINE void sum_grid(const PointTree& tree, const Window& window, Index node, Vec* sums) {
  constexpr int kSide = PointTree::kGridSide, kPlanes = D == 3 ? kSide : 1,
                kPowers = Linear ? 3 : 1;
  constexpr Layout at(Linear ? D + 1 : 1);
  double factors[D][kSide], z[D][kSide];
  for (int j = 0; j < D; ++j) {
    for (int i = 0; i < kSide; i += kLanes) {
      const double low = tree.low(node)[j], stretch = window.probe.stretch[j];
      const Vec x = low + (tree.high(node)[j] - low) * load(tree.abscissae() + i);
      const Vec side = (x - window.probe.place[j]) * stretch;
      store(factors[j] + i,
            kernel_at(window, side * side + (j ? window.offset : 0), 1 / window.radius));
      store(z[j] + i, (x - tree.points().column(j)[window.anchor]) * stretch);
    }
  }
  const double *targets = tree.proxies(node) + D * tree.proxy_count(),
               *weights = targets + tree.proxy_count();
  for (int plane = 0; plane < kPlanes; ++plane) {
    for (int i = 0; i < kSide; i += kLanes) {
      Vec once[3] = {}, twice[3] = {}, target[3] = {}, size[3] = {};  // by the power of z[1]
      for (int line = 0; line < kSide; ++line) {
        const int from = (plane * kSide + line) * kSide + i;
        Vec kw = load(weights + from) * factors[1][line],
            ky = load(targets + from) * factors[1][line];
        unroll<kPowers>([&](auto power) LINFAST_INLINE_LAMBDA {
          once[power] += kw;
          twice[power] = multiply_add(kw, splat(factors[1][line]), twice[power]);
          target[power] += ky;
          size[power] += magnitude(kw);
          kw *= z[1][line], ky *= z[1][line];
        });
      }
      const Vec k = load(factors[0] + i) * (D == 3 ? factors[D - 1][plane] : 1);
      const Vec rest[] = {splat(1), load(z[0] + i), splat(1), splat(z[D - 1][plane])};
      unroll<at.terms>([&](auto a) LINFAST_INLINE_LAMBDA {
        const Vec ka = k * rest[a];
        unroll<a + 1>([&](auto b) LINFAST_INLINE_LAMBDA {
          const int power = (a == 2) + (b == 2);
          sums[packed(a, b)] += ka * rest[b] * once[power];
          sums[at.squared + packed(a, b)] += ka * rest[b] * k * twice[power];
        });
        sums[at.targets + a] += ka * target[a == 2];
        sums[at.sizes + a] += ka * rest[a] * size[2 * (a == 2)];
      });
    }
  }
}

// D is the number of dimensions, or zero for any number.
template <int D, bool Linear>
void sum_window(const PointTree& tree, const Window& window, const SearchScratch& scratch,
                double* out) {
  constexpr int kMost = D ? D : kMaxDimensions;
  const int dimensions = D ? D : int(tree.dimensions());
  const Layout at(Linear ? dimensions + 1 : 1);
  Vec sums[Layout(Linear ? kMost + 1 : 1).size], lanes;
  for (int k = 0; k < at.size; ++k) sums[k] = Vec{};
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
  const Points& points = tree.points();
  const double inverse_radius = 1 / window.radius;
  const Index leaves = std::ssize(scratch.leaves);

  for (Index run = 0; run < leaves + std::ssize(scratch.proxied); ++run) {
    const bool proxied = run >= leaves;
    const Index node = proxied ? scratch.proxied[run - leaves] : scratch.leaves[run];
    if constexpr (D > 1) {  // far from all rows, the factors would overflow
      if (proxied && window.kernel == Kernel::gaussian && window.offset < 100 * window.radius) {
        sum_grid<D, Linear>(tree, window, node, sums);
        continue;
      }
    }
    const Index first = tree.shape().first(node);
    const Index count = proxied ? tree.proxy_count() : tree.shape().size(node);
    const double* x[kMost + 1] = {};
    for (int j = 0; j <= dimensions; ++j)
      x[j] = proxied ? tree.proxies(node) + j * count : points.column(j) + first;
    const double* y = x[dimensions];
    const double* weights = proxied ? y + count : tree.weights() ? tree.weights() + first : nullptr;
    // A proxy lies in the box, but its rounded place may not, so only rows are cut off.
    const double limit = proxied || window.kernel != Kernel::uniform ? kInfinity : window.radius;

    for (Index i = 0; i < count; i += kLanes) {
      Vec distance{}, z[kMost + 1];
      for (int j = 0; j < dimensions; ++j) {
        const Vec side = (load(x[j] + i) - window.probe.place[j]) * window.probe.stretch[j];
        distance += side * side;
        z[j + 1] = (load(x[j] + i) - points.column(j)[window.anchor]) * window.probe.stretch[j];
      }
      z[0] = splat(1);
      const Vec k = keep((lanes < double(count - i)) & (distance <= limit),
                         kernel_at(window, distance, inverse_radius));
      const Vec kw = weights ? k * load(weights + i) : k, ky = (proxied ? k : kw) * load(y + i);
#pragma GCC unroll 4
      for (int a = 0; a < at.terms; ++a) {
        const Vec once = kw * z[a], twice = k * once, square = once * z[a];
        for (int b = 0; b <= a; ++b) {
          sums[packed(a, b)] = multiply_add(once, z[b], sums[packed(a, b)]);
          Vec& squared = sums[at.squared + packed(a, b)];
          squared = multiply_add(twice, z[b], squared);
        }
        sums[at.targets + a] = multiply_add(ky, z[a], sums[at.targets + a]);
        if (Linear) sums[at.sizes + a] += magnitude(square);
      }
    }
  }
  for (int k = 0; k < at.size; ++k) out[k] = sum(sums[k]);
}

// By L D L'. A direction in which the rows do not vary is left out, and then the fit is defined
// only where the place does not leave the rows in that direction.
LocalFit solve(const double* sums, const Layout& at, const double* place, double radius) {
  LocalFit fit{{kUndefined, kUndefined, kUndefined}, sums[0], 1, 1};
  if (!(sums[0] > 0)) return fit;
  double lower[packed(kMaxTerms, 0)], pivots[kMaxTerms], inverses[kMaxTerms], v[kMaxTerms];
  bool defined = true;
  for (int i = 0; i < at.terms; ++i) {
    pivots[i] = sums[packed(i, i)];
    v[i] = place[i];
    double size = std::abs(place[i]);
    for (int j = 0; j < i; ++j) {
      double entry = sums[packed(i, j)];
      for (int k = 0; k < j; ++k) entry -= lower[packed(i, k)] * lower[packed(j, k)] * pivots[k];
      const double factor = lower[packed(i, j)] = entry * inverses[j];
      pivots[i] -= factor * entry;
      v[i] -= factor * v[j];
      size += std::abs(factor * v[j]);
    }
    const double terms = i ? sums[at.sizes + i] : 0;
    if (i) fit.spread = std::min(fit.spread, std::max(pivots[i], 0.0) / sums[0] / radius);
    if (terms > 0) fit.conditioning = std::min(fit.conditioning, pivots[i] / terms);
    const bool varies = pivots[i] > 1e-11 * terms && pivots[i] > 1e-250 * sums[0];
    inverses[i] = varies ? 1 / pivots[i] : 0;
    defined &= varies || std::abs(v[i]) <= 1e-9 * size + 1e-5 * std::sqrt(terms / sums[0]);
  }
  if (!defined) return fit;

  Estimate& estimate = fit.estimate = {0, 0, 0};
  for (int i = at.terms - 1; i >= 0; --i) {
    v[i] *= inverses[i];
    for (int k = i + 1; k < at.terms; ++k) v[i] -= lower[packed(k, i)] * v[k];
    estimate.value += v[i] * sums[at.targets + i];
    estimate.leverage += v[i] * place[i];
    for (int k = i; k < at.terms; ++k)
      estimate.variance += (k > i ? 2 : 1) * v[i] * (v[k] * sums[at.squared + packed(k, i)]);
  }
  return fit;
}

}  // namespace

LocalFit fit_window(const PointTree& tree, const Window& window, const SearchScratch& scratch) {
  static constexpr decltype(&sum_window<0, false>) kSums[][2] = {
      {sum_window<0, false>, sum_window<0, true>},
      {sum_window<1, false>, sum_window<1, true>},
      {sum_window<2, false>, sum_window<2, true>},
      {sum_window<3, false>, sum_window<3, true>}};
  const int dimensions = int(tree.dimensions());
  double sums[Layout(kMaxTerms).size], place[kMaxTerms];
  kSums[dimensions <= 3 ? dimensions : 0][window.linear](tree, window, scratch, sums);
  place[0] = 1;
  for (int j = 0; j < dimensions; ++j)
    place[j + 1] =
        (window.probe.place[j] - tree.points().column(j)[window.anchor]) * window.probe.stretch[j];
  return solve(sums, Layout(window.linear ? dimensions + 1 : 1), place, window.radius);
}

}  // namespace linfast
