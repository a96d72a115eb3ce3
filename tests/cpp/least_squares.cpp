#include "models/least_squares.hpp"

#include "base/errors.hpp"
#include "check.hpp"
#include "models/grouped.hpp"
#include "models/sandwich.hpp"
#include "moments/accumulate.hpp"

namespace linfast::test {
namespace {

bool near(double found, double right, double tolerance = 1e-11) {
  return std::abs(found - right) <= tolerance * std::max(1.0, std::abs(right));
}

Moments sum(const Batch& batch, int threads = 3) {
  return accumulate(Moments(batch.predictors(), batch.targets), batch, threads);
}

template <class T>
void check_fit(Index pairs, Index p, bool by_rows, int noise) {
  const Problem<T> problem(pairs, p, by_rows, noise);
  const Moments moments = sum(problem.batch);
  CHECK(std::ranges::equal(moments.centred->packed(), sum(problem.batch, 1).centred->packed()));
  for (const Solver solver : {Solver::cholesky, Solver::lu}) {
    const LeastSquares fit(moments, true, {.solver = solver, .threads = 3});
    CHECK(fit.has_full_rank() &&
          near(fit.residual_squares()[0], 2.0 * pairs * noise * noise, 1e-8));
    for (Index j = 0; j < p; ++j) CHECK(near(fit.model().slopes[0][j].hi, j + 1.0, 1e-10));
    std::vector<double> residuals(problem.rows);
    evaluate(fit.model(), problem.batch, 3, residuals.data());
    for (Index i = 0; i < problem.rows; ++i)
      CHECK(near(residuals[i], i % 2 ? noise : -noise, 1e-6));
  }
}

}  // namespace

TEST(every_width_type_and_order_fits_exactly_on_any_threads) {
  for (const Index p : {1, 2, 3, 4, 5, 7, 8, 9, 13, 17}) {
    for (const bool by_rows : {true, false}) {
      check_fit<double>(9001, p, by_rows, 50);
      check_fit<float>(2003, p, by_rows, 0);
      check_fit<std::int64_t>(37, p, by_rows, 1);
    }
  }
}

TEST(wide_matrices_are_shared_between_threads) {
  check_fit<double>(400, 200, true, 0);
  check_fit<float>(900, 770, false, 100'000);
}

TEST(a_repeated_column_shares_its_slope) {
  Problem problem(600, 3, false, 1);
  Block first = problem.batch.blocks[0];
  first.columns = 1;
  problem.batch.blocks.insert(problem.batch.blocks.begin(), first);
  const LeastSquares fit(sum(problem.batch), true, {});
  CHECK(fit.rank() == 4 && near(fit.model().slopes[0][0].hi, 0.5) &&
        near(fit.model().slopes[0][1].hi, 0.5));
  CHECK(fit.inverse(2).entangled == std::vector<bool>({true, true, false, false, false}));
}

TEST(missing_rows_are_dropped_or_refused) {
  Problem problem(20'000, 3, true, 50);
  std::vector<double> weights(problem.rows, 2);
  problem.batch.weights = problem.column(weights);
  problem.y[30'000] = weights[30'001] = std::nan("");
  CHECK(throws<DataError>([&] { sum(problem.batch); }));
  problem.batch.missing = Missing::drop;
  const Moments moments = sum(problem.batch);
  CHECK(moments.counts.dropped == 2 && near(moments.counts.log_weights.hi, 39'998 * std::log(2.0)));
  CHECK(near(LeastSquares(merge(moments, moments), true, {}).model().intercept(0).hi, 7));
}

// With residuals of one size, robust errors are the classical ones. Clusters of one row are rows.
TEST(categories_and_robust_errors) {
  Problem problem(9000, 2, true, 3);
  std::vector<std::int32_t> levels(problem.rows), rows(problem.rows);
  for (std::int32_t i = 0; i < problem.rows; ++i) {
    rows[i] = i;
    levels[i] = i / 2 % 3;
    problem.y[i] += 10 * levels[i];
  }
  Batch& batch = problem.batch;
  batch.terms = {{levels.data(), 3, 0, {}}};
  batch.layout = {0, 1, -1, 2, 3};
  const LeastSquares fit(arrange(sum(batch), batch.layout, 4), true, {});
  CHECK(near(fit.model().slopes[0][2].hi, 10) && near(fit.model().slopes[0][3].hi, 20));

  const Covariance bread = fit.inverse(2).covariance;
  const Sandwich::Fit target{fit.model(), 0, bread, 3};
  for (const auto& sandwich : {Sandwich::by_rows(target, 0), Sandwich::by_clusters(target),
                               Sandwich::by_lags(target, 0)}) {
    sandwich->add(batch, rows.data(), problem.rows, 3);
    const Covariance robust = sandwich->finish(3).about(bread.centre);
    for (Index j = 0; j <= 4; ++j)
      CHECK(near((robust.matrix.at(j, j) / bread.matrix.at(j, j)).hi, 1));
  }
  const auto part = Sandwich::by_clusters(target), joined = Sandwich::by_clusters(target);
  part->add(batch, rows.data(), problem.rows, 3);
  for (int twice = 0; twice < 2; ++twice) joined->absorb(part->sums(), rows.data(), problem.rows);
  const Covariance doubled = joined->finish(3).about(bread.centre);
  CHECK(near((doubled.matrix.at(0, 0) / bread.matrix.at(0, 0)).hi, 4));

  std::vector<double> leverage(problem.rows);
  fitted_variance(bread, batch, 3, leverage.data());
  double trace = 0;
  for (const double value : leverage) trace += value;
  CHECK(near(trace, 5));
}

TEST(groups_absorb_the_sums_of_other_rows) {
  const Problem problem(30'000, 3, true, 2);
  std::vector<std::int32_t> codes(problem.rows);
  for (std::int32_t i = 0; i < problem.rows; ++i) codes[i] = i / 2 % 2;
  Groups part(3, 1), joined(3, 1);
  part.add(problem.batch, codes.data(), 2, 3);
  std::vector<double> sums(2 * part.sums_per_group());
  part.write_sums(sums.data());
  const std::int32_t same_group[] = {0, 0};
  joined.absorb({sums, part.columns().roundoff, 0}, same_group, 1, 3);

  double coef[4], errors[4], r2;
  std::int64_t rows;
  Status status;
  const Index order[] = {0};
  joined.solve(order, {true, coef, errors, &r2, &rows, &status, nullptr}, 3);
  CHECK(rows == problem.rows && near(coef[0], 7, 1e-9) && near(coef[3], 3, 1e-9));
}

}  // namespace linfast::test
