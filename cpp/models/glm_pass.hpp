// One pass of a generalised linear model over the rows: a scan with the link as its step.
#pragma once

#include "models/family.hpp"
#include "moments/moments.hpp"

namespace linfast {

struct GlmPlan {
  Family family;
  LinearModel model;
  std::optional<Precision> precision;  // of the moments; none if only the totals are wanted
  Working working{};
  bool surveys = false;
  double null_level = 0, dispersion = 1;  // for the survey
};

struct GlmPass : GlmPlan {
  // Throws DataError for a faulty row, and OutsideFamily.
  void add(const Batch& batch, int threads);

  // Adds what a pass with the same plan found in other rows.
  void absorb(const GlmPass& other);

  GlmTotals totals{};  // the deviance is infinite if the sums overflowed
  std::int64_t rows = 0;

  // Of the model's columns and the working residual, about the model's centre. Empty if no row has
  // any information.
  std::optional<Moments> moments() const;

  std::optional<Moments> sums{};  // as the batches have their columns
  std::vector<Index> layout{};

 private:
  void add_part(const Batch& batch, int threads);
};

}  // namespace linfast
