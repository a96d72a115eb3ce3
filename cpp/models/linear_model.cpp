#include "models/linear_model.hpp"

#include <limits>
#include <stdexcept>

#include "kernels/in_place.hpp"
#include "kernels/rowwise.hpp"
#include "moments/scan.hpp"

namespace linfast {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// A missing or infinite value shows in the result, so only such rows are examined.
void evaluate_in_place(const LinearForm& form, const Batch& batch, int threads, double* out) {
  const Index padded = batch.columns() + kLanes;
  auto numbers = Buffer<double>::zeros(2 * padded);
  double *shift = numbers.data(), *coefficients = shift + padded;
  std::ranges::copy(form.shift, shift);
  std::ranges::transform(form.coefficients, coefficients, &Extended::hi);

  const auto step = [&](const Scan::Visit& visit) {
    double* to = out + visit.first_row;
    std::fill_n(to, visit.rows, form.constant.hi);
    Index j = 0;
    for (const Block& block : batch.blocks) {
      add_linear_form(block, batch.rows, visit.first_row, visit.rows, shift + j, coefficients + j,
                      to);
      j += block.columns;
    }
    Index i = 0;
    Bits bad{};
    for (; i + kLanes <= visit.rows; i += kLanes) bad |= non_finite(load(to + i));
    for (i = any(bad) ? 0 : i; i < visit.rows; ++i) {
      if (std::isfinite(to[i])) continue;
      check_row(batch, visit.first_row + i);
      to[i] = kNaN;
    }
  };
  Scan(batch, shift, {.cost = Scan::Cost::linear, .threads = threads}).run(step);
}

}  // namespace

Extended LinearModel::intercept(Index target) const {
  Extended value = levels[target];
  for (Index j = 0; j < predictors(); ++j) value -= slopes[target][j] * centre[j];
  return value;
}

LinearForm::LinearForm(const LinearModel& model, Index target, const Batch& batch)
    : constant(model.levels.at(target)), precision(model.precision), batch_(batch) {
  if (batch.targets != 0 && batch.targets != model.targets())
    throw std::invalid_argument("the batch has other targets than the model");
  const Vector& slopes = model.slopes[target];
  const Index dense = batch.predictors();
  shift.reserve(batch.columns());
  coefficients.reserve(batch.columns());
  for (const Index j : layout_of(batch, model.predictors())) {
    if (std::ssize(shift) < dense) {
      shift.push_back(model.centre[j]);
      coefficients.push_back(slopes[j]);
    } else {
      level_coefficients_.push_back(j < 0 ? 0.0 : slopes[j]);
      if (j >= 0) constant -= slopes[j] * model.centre[j];  // terms are not shifted
    }
  }
  if (batch.targets == 0) return;

  for (const Extended& level : model.levels) shift.push_back(level.hi);
  for (Extended& slope : coefficients) slope = -slope;
  for (Extended& slope : level_coefficients_) slope = -slope;
  coefficients.resize(batch.columns(), 0.0);
  coefficients[dense + target] = 1.0;
  constant = shift[dense + target] - constant;
}

void LinearForm::apply(const Tile& tile, double* out) const {
  linear_form(tile, batch_.terms, coefficients, level_coefficients_.data(), constant, precision,
              out);
}

void evaluate(const LinearModel& model, const Batch& batch, int threads, double* out) {
  const Index targets = model.targets();
  std::vector<LinearForm> forms;
  for (Index t = 0; t < targets; ++t) forms.emplace_back(model, t, batch);
  if (targets == 1 && batch.terms.empty() && model.precision == Precision::plain &&
      std::ranges::all_of(batch.blocks, readable_in_place))
    return evaluate_in_place(forms[0], batch, threads, out);

  // Powers that cancel need the digits that a double leaves out.
  const Precision precision = batch.expands() ? model.precision : Precision::plain;
  Scan(batch, forms[0].shift.data(), {Scan::Cost::linear, precision, threads})
      .run([&](const Scan::Visit& visit) {
        Tile& tile = visit.read();
        double* values = tile.scratch(0);
        for (Index t = 0; t < targets; ++t) {
          forms[t].apply(tile, values);
          double* to = out + tile.first_row * targets + t;
          for (Index i = 0; i < tile.rows; ++i)
            to[i * targets] = tile.scale()[i] != 0 ? values[i] : kNaN;
        }
      });
}

}  // namespace linfast
