// The kernel-weighted sums around one place, and the mean or plane that they give.
#pragma once

#include "smoothers/point_tree.hpp"

namespace linfast {

enum class Kernel { gaussian, tricube, epanechnikov, uniform };

struct Window {
  Probe probe;
  Kernel kernel;
  bool linear;
  double radius;  // squared, as all distances here
  Index anchor;   // the nearest row. Sums are centred on it, so that ties cancel exactly.
  double offset;  // the anchor's distance. A Gaussian is scaled to be one there.
};

struct LocalFit {
  Estimate estimate;
  double weight;  // the sum of kernel times weight
  // The least variance along an axis given the earlier axes, as a share of the terms that were
  // summed for it, and in units of the radius. Both are one for a mean.
  double conditioning, spread;
};

// From the rows of scratch.leaves and the proxies of scratch.proxied.
LocalFit fit_window(const PointTree& tree, const Window& window, const SearchScratch& scratch);

}  // namespace linfast
