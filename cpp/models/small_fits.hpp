// Solves many small least-squares problems, one in each lane of a vector.
#pragma once

#include "models/fit_table.hpp"
#include "moments/running.hpp"

namespace linfast {

// A fit is tried in doubles, and kept if a bound on its error allows ten digits. Next it is tried
// in extended precision, and kept if its rank is beyond doubt. The rest go to LeastSquares, whose
// Factor decides the rank. What happens to a fit does not depend on the others. For one thread at a
// time.
class SmallFits {
 public:
  // Each fit is made of `parts` (one or two) running sums. The arguments must outlive this.
  SmallFits(const Columns& columns, const RunningSums& layout, int parts, const FitTable& table);

  // Fits the rows of both sums, if there are at least `least_rows`. The result is in the table's
  // row `fit` after the next flush at the latest. `second` may be null.
  void add(Index fit, const double* first, const double* second = nullptr, Index least_rows = 0);
  void flush();

  // Writes NaN, and the reason.
  void refuse(Index fit, Index rows, Status status) const;

 private:
  struct Verdict {
    Bits solved, collinear;
  };

  double* slot(int part, int lane) {
    return slots_.data() + (part * kLanes + lane) * layout_.length();
  }
  void transpose_slots(Index from, Index to);
  template <class T>
  void centre(T* gram, T* means, T* offsets, T& weight);
  template <class T>
  Verdict solve();
  void write(int lane);
  void solve_by_factor(int lane);

  const Columns& columns_;
  const RunningSums& layout_;
  const FitTable table_;
  const int parts_;
  const Index coefficients_;  // of one target

  int waiting_ = 0;
  Index fits_[kLanes];
  Buffer<double> slots_;
  Buffer<Vec> lanes_;    // the slots, transposed
  Buffer<Vec> sizes_;    // of what was summed into each diagonal entry, which sets its error
  Buffer<Vec> results_;  // coefficients, standard errors, R squared and anchors
  Buffer<Vec> plain_;    // room to work
  Buffer<DoubleDouble<Vec>> extended_;
};

}  // namespace linfast
