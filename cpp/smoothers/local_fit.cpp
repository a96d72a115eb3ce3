#include "smoothers/local_fit.hpp"

#include <cmath>

namespace linfast {
namespace {

// A Gaussian's weights underflow at this squared distance, in bandwidths.
constexpr double kGaussianReach = 1400;

// A window is summed by the first of these plans whose shortcuts turn out to be harmless.
struct Plan {
  double reach;  // a Gaussian's, beyond the nearest row
  bool proxies;
  bool coarse;  // proxies serve also where a Gaussian is steep, but small
};

// The order of a grid's error.
double eighth_power(double x) {
  const double fourth = (x * x) * (x * x);
  return fourth * fourth;
}

}  // namespace

// Chooses the leaves and proxies for a window, and bounds the weight that they may get wrong.
struct LocalFitter::Selection {
  const PointTree& tree;
  const Window& window;
  const Plan& plan;
  SearchScratch& scratch;
  double doubt = 0;
  bool approximates = false;

  void visit(Index node) {
    const auto box = tree.bracket(window.probe, node);
    if (window.kernel == Kernel::gaussian) {
      if (const double beyond = (box.near - window.offset) / window.radius; beyond > plan.reach) {
        if (beyond < kGaussianReach) doubt += most_weight(box) * (1 + beyond);
        return;
      }
    } else if (window.kernel == Kernel::uniform ? box.near > window.radius
                                                : box.near >= window.radius) {
      return;
    }
    if (tree.has_proxies(node) && proxies_serve(box)) {
      scratch.proxied.push_back(node);
    } else if (tree.shape().is_leaf(node)) {
      scratch.leaves.push_back(node);
    } else {
      visit(2 * node);
      visit(2 * node + 1);
    }
  }

  double most_weight(const SearchScratch::Bracket& box) const {
    return tree.weight(box.node) * std::exp((window.offset - box.near) / (2 * window.radius));
  }

  bool proxies_serve(const SearchScratch::Bracket& box) {
    if (window.kernel != Kernel::gaussian &&
        (box.far > window.radius || tree.shape().size(box.node) < tree.proxy_count()))
      return false;
    const double unit = 1 / std::sqrt(window.radius);
    double half = 0, steepness = 0;  // the greatest along any side, in units of the radius
    for (Index j = 0; j < tree.dimensions(); ++j) {
      const double low = tree.low(box.node)[j], width = tree.high(box.node)[j] - low;
      const double scale = window.probe.stretch[j] * unit, side = width / 2 * scale;
      half = std::max(half, side);
      const double away = std::abs(low + width / 2 - window.probe.place[j]) * scale;
      steepness = std::max(steepness, side * (away + 2));
    }
    if (half == 0) return true;
    if (!plan.proxies || !is_smooth(box, half, steepness)) return false;
    return approximates = true;
  }

  bool is_smooth(const SearchScratch::Bracket& box, double half, double steepness) {
    const bool line = tree.dimensions() == 1;
    if (window.kernel == Kernel::gaussian) {
      if (line) return half <= 1.5 && steepness <= 6;  // then the error is negligible
      const bool gentle =
          plan.coarse ? half <= 1.25 && steepness <= 3.5 : half <= 0.9 && steepness <= 4;
      if (!gentle && (!plan.coarse || half > 2.5)) return false;
      const double error =
          most_weight(box) * std::min(0.1, eighth_power(std::max(steepness / 16, half / 3.5)));
      if (!gentle && error * std::max(1.0, half * half) > 2e-5 * tree.weight(box.node))
        return false;
      doubt += error;
      return true;
    }
    if (window.kernel != Kernel::tricube) return true;  // a polynomial
    if (line) return box.near > 0;                      // a polynomial on each side of its peak
    if (half > (box.near > half * half * window.radius ? 0.3 : 0.1)) return false;
    doubt += tree.weight(box.node) * 0.1 * eighth_power(half);
    return true;
  }
};

LocalFitter::LocalFitter(const PointTree& tree, LocalRule rule)
    : tree_(tree), rule_(std::move(rule)) {
  for (Index j = 0; j < tree.dimensions(); ++j) stretch_[j] = 1 / rule_.units[j];
}

LocalFitter::Reach LocalFitter::reach_at(const double* place, SearchScratch& scratch) const {
  const Probe probe{place, stretch_.data()};
  if (rule_.neighbors) return tree_.neighbours(probe, rule_.neighbors, scratch);
  // A row that is one bandwidth away is on the edge, however its distance rounds.
  return {tree_.nearest_row(probe), 1 + (rule_.kernel == Kernel::uniform ? 1e-15 : -1e-15)};
}

Estimate LocalFitter::at(const double* place, Reach reach, SearchScratch& scratch) const {
  constexpr Estimate kNone{kUndefined, kUndefined, kUndefined};
  const Probe probe{place, stretch_.data()};
  Window window{probe, rule_.kernel, rule_.linear, reach.radius, reach.nearest, 0};
  window.offset = tree_.distance(probe, window.anchor);
  if (window.radius < 1e-280) window.kernel = Kernel::uniform, window.radius = 1e-280;  // all ties
  const bool gaussian = window.kernel == Kernel::gaussian, line = tree_.dimensions() == 1;
  const double remoteness = window.offset / window.radius;
  if (!(remoteness <= (gaussian ? kGaussianReach : 1))) return kNone;

  bool proxies = line || !rule_.exact;
  for (Index j = 0; j < tree_.dimensions(); ++j)  // or their places round too coarsely
    proxies &= std::abs(place[j]) * stretch_[j] < 1e8 * std::sqrt(window.radius);
  const bool quick = proxies && !line;
  const Plan plans[] = {
      {quick ? 30.0 : 50.0, proxies, quick}, {90, proxies, false}, {kGaussianReach, false, false}};
  for (const Plan* plan = plans + !(gaussian);; ++plan) {
    scratch.leaves.clear();
    scratch.proxied.clear();
    Selection selection{tree_, window, *plan, scratch};
    selection.visit(1);
    LocalFit fit = fit_window(tree_, window, scratch);
    // Proxies cancel, so they cannot resolve a thin cloud or a weight that is nearly nothing.
    double boxed = 0;
    if (!gaussian)
      for (const Index node : scratch.proxied) boxed += tree_.weight(node);
    const bool resolved = !selection.approximates ||
                          (fit.conditioning > (line ? 1e-6 : 1e-2) && fit.weight > 1e-7 * boxed);
    const double sensitivity = rule_.linear ? (1 + remoteness) / fit.spread : 1;
    // The doubt is a worst case, which a narrow window of many rows stays far below.
    const double total = tree_.weight(1), rows = double(tree_.points().rows);
    const bool averaged = fit.weight < 0.02 * total && fit.estimate.variance * total < rows / 50;
    const bool complete =
        selection.doubt == 0 ||
        selection.doubt * sensitivity <= (quick ? (averaged ? 1e-3 : 3e-4) : 1e-7) * fit.weight;
    if ((resolved && complete) || plan == plans + 2) {
      if (gaussian) fit.estimate.leverage *= std::exp(remoteness / 2);
      return fit.estimate;
    }
  }
}

bool LocalFitter::is_gentle_across(Index node, SearchScratch& scratch) const {
  Place centre;
  double half = 0;
  for (Index j = 0; j < tree_.dimensions(); ++j) {
    const double width = tree_.high(node)[j] - tree_.low(node)[j];
    centre[j] = tree_.low(node)[j] + width / 2;
    half = std::max(half, width / 2 * stretch_[j]);
  }
  if (half == 0) return true;
  if (rule_.exact || rule_.kernel == Kernel::uniform) return false;
  const double radius = std::sqrt(reach_at(centre.data(), scratch).radius);
  return half <= radius * (rule_.kernel == Kernel::gaussian ? 1.5 : 0.3);
}

}  // namespace linfast
