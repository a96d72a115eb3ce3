// A local smoother's fit everywhere. Where rows are dense it is interpolated by a polynomial patch
// on a box of the tree, which is checked against direct fits. Elsewhere each place is fitted
// directly.
#pragma once

#include "smoothers/local_fit.hpp"

namespace linfast {

class Surface {
 public:
  // `tolerance` is the error allowed in a value. The patches are to pay for themselves in a visit
  // to every `stride`-th row. The tree must outlive this.
  Surface(const PointTree& tree, LocalRule rule, double tolerance, Index stride, int threads);

  const LocalRule& rule() const { return fitter_.rule(); }

  // As an Answer.
  void answer(const double* x, Index stride, const double* present, Index rows, double* value,
              double* variance) const;

  // Hands runs of every `stride`-th training row to `tally`, and adds up its sums in a fixed order.
  using Sums = std::array<double, 3>;
  using Tally = std::function<void(Index first, Index stride, Index count, const Estimate*, Sums&)>;
  Sums sum_over_rows(Index stride, int threads, const Tally& tally) const;

 private:
  struct Patch {
    std::array<double, 3> low, scale;  // map the box to [0, 2]
    std::vector<Estimate> terms;       // of the powers, with the first axis varying fastest
  };

  std::optional<Patch> try_patch(Index node, double tolerance, SearchScratch& scratch) const;
  double radius_roughness(Index node, Patch radii, SearchScratch& scratch) const;
  Estimate interpolate(const Patch& patch, const double* place) const;
  template <int D>
  void answer_in(const double* x, Index stride, const double* present, Index rows, double* value,
                 double* variance) const;

  const PointTree& tree_;
  LocalFitter fitter_;
  Index order_ = 0, patch_size_ = 0;
  std::vector<double> to_chebyshev_, to_powers_;
  std::vector<Patch> patches_;
  std::vector<std::int32_t> patch_of_;  // for each node: its own or its ancestor's, or -1
  int patch_depth_ = 0;                 // the level of the deepest patch
};

}  // namespace linfast
