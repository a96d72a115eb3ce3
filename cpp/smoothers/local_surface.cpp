#include "smoothers/local_surface.hpp"

#include <cmath>
#include <numbers>

#include "base/double_double.hpp"
#include "runtime/parallel.hpp"

namespace linfast {

static Estimate operator+(const Estimate& a, const Estimate& b) {
  return {a.value + b.value, a.variance + b.variance, a.leverage + b.leverage};
}
static Estimate operator*(const Estimate& a, double b) {
  return {a.value * b, a.variance * b, a.leverage * b};
}

namespace {

constexpr Index kOrders[] = {0, 8, 8, 6};  // nodes along an axis, by the number of dimensions
constexpr Index kChecks = 8;               // rows at which a patch is compared with the direct fit

template <Index Order, int Axes>
LINFAST_INLINE Estimate horner(const Estimate* terms, const double* t) {
  if constexpr (Axes == 0) {
    return *terms;
  } else {
    constexpr Index kStride = Axes == 1 ? 1 : Axes == 2 ? Order : Order * Order;
    Estimate sum = horner<Order, Axes - 1>(terms + (Order - 1) * kStride, t);
    for (Index k = Order - 2; k >= 0; --k)
      sum = sum * t[Axes - 1] + horner<Order, Axes - 1>(terms + k * kStride, t);
    return sum;
  }
}

template <int D, class Patch>
LINFAST_INLINE Estimate on_patch(const Patch& patch, const double* place) {
  double t[D];
  for (int j = 0; j < D; ++j) t[j] = (place[j] - patch.low[j]) * patch.scale[j] - 1;
  return horner<kOrders[D], D>(patch.terms.data(), t);
}

}  // namespace

Surface::Surface(const PointTree& tree, LocalRule rule, double tolerance, Index stride, int threads)
    : tree_(tree), fitter_(tree, std::move(rule)), patch_of_(tree.shape().nodes(), -1) {
  if (tree.dimensions() > 3) return;
  order_ = kOrders[tree.dimensions()];
  patch_size_ = Index(std::pow(order_, tree.dimensions()) + 0.5);
  const Index last = order_ - 1;
  to_powers_.resize(order_ * order_);
  for (Index i = 0; i < order_; ++i) {
    for (Index k = 0; k < order_; ++k) {
      to_chebyshev_.push_back(std::cos(std::numbers::pi * double(i * k) / double(last)) * 2 /
                              double(last) / (i % last ? 1 : 2) / (k % last ? 1 : 2));
      to_powers_[i * order_ + k] = i < 2 ? i == k
                                         : (k ? 2 * to_powers_[(i - 1) * order_ + k - 1] : 0) -
                                               to_powers_[(i - 2) * order_ + k];
    }
  }

  std::vector<SearchScratch> scratch(threads);
  std::vector<Index> open{1};
  for (int level = 0; level <= tree.shape().depth; ++level) {
    if (tree.points().rows >> level < 2 * (patch_size_ + kChecks) * stride) break;
    std::vector<std::optional<Patch>> tried(open.size());
    parallel_for(std::ssize(open), threads, [&](Index i, int seat) {
      tried[i] = try_patch(open[i], tolerance, scratch[seat]);
    });
    std::vector<Index> next;
    for (std::size_t i = 0; i < open.size(); ++i) {
      if (tried[i]) {
        patch_of_[open[i]] = std::int32_t(patches_.size());
        patches_.push_back(std::move(*tried[i]));
        patch_depth_ = level;
      } else {
        next.insert(next.end(), {2 * open[i], 2 * open[i] + 1});
      }
    }
    open = std::move(next);
  }
  for (Index node = 2; node < tree.shape().nodes(); ++node)
    patch_of_[node] = std::max(patch_of_[node], patch_of_[node / 2]);
}

std::optional<Surface::Patch> Surface::try_patch(Index node, double tolerance,
                                                 SearchScratch& scratch) const {
  if (!fitter_.is_gentle_across(node, scratch)) return {};
  const Index dimensions = tree_.dimensions(), last = order_ - 1;
  const double *low = tree_.low(node), *high = tree_.high(node);
  Patch patch{{}, {}, std::vector<Estimate>(patch_size_)};
  for (Index j = 0; j < dimensions; ++j) {
    patch.low[j] = low[j];
    patch.scale[j] = high[j] > low[j] ? 2 / (high[j] - low[j]) : 0;
  }
  if (std::equal(low, low + dimensions, high)) {
    patch.terms[0] = fitter_.at(low, scratch);
    return patch;
  }

  // A compact kernel's fit has a kink wherever a row enters, which only many rows make slight.
  const double most_variance = rule().kernel == Kernel::gaussian
                                   ? kInfinity
                                   : double(tree_.points().rows) / tree_.weight(1) / 30;
  Estimate allowed{tolerance, kInfinity, kInfinity};
  Patch radii = patch;
  for (Index at = 0; at < patch_size_; ++at) {
    check_interrupt();
    Place place;
    for (Index j = 0, digits = at; j < dimensions; ++j, digits /= order_) {
      const double t = std::cos(std::numbers::pi * double(digits % order_) / double(last));
      place[j] = std::lerp(low[j], high[j], (1 + t) / 2);
    }
    const LocalFitter::Reach reach = fitter_.reach_at(place.data(), scratch);
    const Estimate found = patch.terms[at] = fitter_.at(place.data(), reach, scratch);
    radii.terms[at].value = std::sqrt(reach.radius);
    if (!(found.variance < most_variance)) return {};
    allowed.variance = std::min(allowed.variance, 3e-3 * found.variance);
    allowed.leverage = std::min(allowed.leverage, 3e-3 * found.leverage);
  }
  const auto is_small = [&](const Estimate& error) {
    return std::abs(error.value) <= allowed.value && std::abs(error.variance) <= allowed.variance &&
           std::abs(error.leverage) <= allowed.leverage;
  };

  transform_axes(patch.terms.data(), patch_size_, order_, to_chebyshev_.data());
  Estimate tail{0, 0, 0};  // the terms of the highest degree exceed all that was left out
  for (Index at = 0; at < patch_size_; ++at) {
    Index degree = 0;
    for (Index digits = at; digits; digits /= order_) degree = std::max(degree, digits % order_);
    const Estimate& term = patch.terms[at];
    const double share = degree == last ? 1 : degree == last - 1 ? 0.1 : 0;
    tail = tail +
           Estimate{std::abs(term.value), std::abs(term.variance), std::abs(term.leverage)} * share;
  }
  if (!is_small(tail)) return {};
  transform_axes(patch.terms.data(), patch_size_, order_, to_powers_.data());

  const double roughness = rule().neighbors ? radius_roughness(node, std::move(radii), scratch) : 0;
  for (Index check = 0; check < kChecks; ++check) {
    const Index row =
        tree_.shape().first(node) + (2 * check + 1) * tree_.shape().size(node) / (2 * kChecks);
    const Place place = tree_.place(row);
    const LocalFitter::Reach reach = fitter_.reach_at(place.data(), scratch);
    const Estimate direct = fitter_.at(place.data(), reach, scratch);
    if (!is_small(direct + interpolate(patch, place.data()) * -1)) return {};
    if (roughness == 0) continue;
    const LocalFitter::Reach wider{reach.nearest, std::pow(std::sqrt(reach.radius) + roughness, 2)};
    if (!(std::abs(fitter_.at(place.data(), wider, scratch).value - direct.value) <= 2 * tolerance))
      return {};
  }
  return patch;
}

// The distance to the last neighbour jitters, most of all among ties, and a patch cannot follow
// that. This is its largest departure from a patch of its own, at evenly scattered places.
double Surface::radius_roughness(Index node, Patch radii, SearchScratch& scratch) const {
  transform_axes(radii.terms.data(), patch_size_, order_, to_chebyshev_.data());
  transform_axes(radii.terms.data(), patch_size_, order_, to_powers_.data());
  constexpr double kIrrational[] = {std::numbers::phi, std::numbers::sqrt2, std::numbers::sqrt3};
  double roughness = 0;
  for (int sample = 1; sample <= 24; ++sample) {
    Place place;
    for (Index j = 0; j < tree_.dimensions(); ++j) {
      const double turns = sample * kIrrational[j];
      place[j] = std::lerp(tree_.low(node)[j], tree_.high(node)[j], turns - std::floor(turns));
    }
    const double radius = std::sqrt(fitter_.reach_at(place.data(), scratch).radius);
    roughness = std::max(roughness, std::abs(radius - interpolate(radii, place.data()).value));
  }
  return roughness;
}

Estimate Surface::interpolate(const Patch& patch, const double* place) const {
  if (tree_.dimensions() == 1) return on_patch<1>(patch, place);
  return tree_.dimensions() == 2 ? on_patch<2>(patch, place) : on_patch<3>(patch, place);
}

// D is the number of dimensions, or zero for more than patches serve.
template <int D>
void Surface::answer_in(const double* x, Index stride, const double* present, Index rows,
                        double* value, double* variance) const {
  constexpr Index kGroup = 16;  // rows that descend the tree together, so that their loads overlap
  SearchScratch scratch;
  const double* boxes = tree_.low(0);
  const auto holds = [&](Index node, Index row) {
    bool inside = true;
    for (int j = 0; j < D; ++j)
      inside &= (x[j * stride + row] >= boxes[2 * node * D + j]) &
                (x[j * stride + row] <= boxes[(2 * node + 1) * D + j]);
    return inside;
  };
  for (Index first = 0; first < rows; first += kGroup) {
    const Index count = std::min(kGroup, rows - first);
    Index nodes[kGroup], chosen[kGroup];
    for (Index i = 0; i < count; ++i) nodes[i] = chosen[i] = 1;
    for (int level = 0; level < patch_depth_; ++level) {
      for (Index i = 0; i < count; ++i) {
        const bool open = patch_of_[chosen[i]] < 0;
        nodes[i] = 2 * nodes[i] + holds(2 * nodes[i] + 1, first + i);
        chosen[i] += open * (nodes[i] - chosen[i]);
      }
    }
    for (Index i = 0, row = first; i < count; ++i, ++row) {
      Place place;
      for (Index j = 0; j < (D ? D : tree_.dimensions()); ++j) place[j] = x[j * stride + row];
      if constexpr (D > 0) {
        if (const Index patch = patch_of_[chosen[i]]; patch >= 0 && holds(chosen[i], row)) {
          value[row] = on_patch<D>(patches_[patch], place.data()).value;
          if (variance) variance[row] = on_patch<D>(patches_[patch], place.data()).variance;
          continue;
        }
      }
      if (D != 1) check_interrupt();
      const Estimate found = present[row] != 0 ? fitter_.at(place.data(), scratch) : Estimate{};
      value[row] = found.value;
      if (variance) variance[row] = found.variance;
    }
  }
}

void Surface::answer(const double* x, Index stride, const double* present, Index rows,
                     double* value, double* variance) const {
  static constexpr decltype(&Surface::answer) kAnswers[] = {
      &Surface::answer_in<0>, &Surface::answer_in<1>, &Surface::answer_in<2>,
      &Surface::answer_in<3>};
  const Index dimensions = tree_.dimensions();
  (this->*kAnswers[dimensions <= 3 ? dimensions : 0])(x, stride, present, rows, value, variance);
}

Surface::Sums Surface::sum_over_rows(Index stride, int threads, const Tally& tally) const {
  const TreeShape& shape = tree_.shape();
  const Points& points = tree_.points();
  const Index leaves = shape.nodes() / 2, task_leaves = std::max<Index>(1, leaves / 256);
  std::vector<SearchScratch> scratch(threads);
  std::vector<Sums> parts(leaves / task_leaves);
  parallel_for(std::ssize(parts), threads, [&](Index task, int seat) {
    std::vector<Estimate> estimates;
    Sums sums{};
    for (Index leaf = leaves + task * task_leaves, end = leaf + task_leaves; leaf < end; ++leaf) {
      check_interrupt();
      const Index first = round_up(shape.first(leaf), stride);
      const Index count = std::max<Index>(0, divide_up(shape.end(leaf) - first, stride));
      const Patch* patch = patch_of_[leaf] < 0 ? nullptr : &patches_[patch_of_[leaf]];
      estimates.resize(count);
      if (patch && points.dimensions == 1 && stride == 1) {
        const double* x = points.column(0) + first;
        for (Index i = 0; i < count; ++i) estimates[i] = on_patch<1>(*patch, x + i);
      } else {
        Place previous;
        for (Index i = 0; i < count; ++i) {
          const Place place = tree_.place(first + i * stride);
          const bool tied =
              i && std::equal(place.data(), place.data() + points.dimensions, previous.data());
          estimates[i] = tied    ? estimates[i - 1]
                         : patch ? interpolate(*patch, place.data())
                                 : fitter_.at(place.data(), scratch[seat]);
          std::copy_n(place.data(), points.dimensions, previous.data());
        }
      }
      tally(first, stride, count, estimates.data(), sums);
    }
    parts[task] = sums;
  });
  Sums total{};
  for (const Sums& part : parts)
    for (std::size_t k = 0; k < total.size(); ++k) total[k] += part[k];
  return total;
}

}  // namespace linfast
