#include "models/glm.hpp"

#include <bit>

#include "bindings/common.hpp"

namespace linfast::bindings {
namespace {

// Plans and sums cross to Python as tuples, which can be pickled.
using Plan =
    std::tuple<Family, LinearModel, std::optional<bool>, double, double, bool, double, double>;
using Totals = std::array<double, sizeof(GlmTotals) / sizeof(double)>;
using PassSums = std::tuple<Totals, std::int64_t, std::optional<Moments>, std::vector<Index>>;

Plan plan_of(const Glm& glm) {
  const GlmPlan& plan = glm.plan();
  std::optional<bool> extended;
  if (plan.precision) extended = plan.precision == Precision::extended;
  return {plan.family,      plan.model,   extended,        plan.working.damping,
          plan.working.cut, plan.surveys, plan.null_level, plan.dispersion};
}

GlmPass begin_pass(const Plan& plan) {
  const auto& [family, model, extended, damping, cut, surveys, null_level, dispersion] = plan;
  std::optional<Precision> precision;
  if (extended) precision = *extended ? Precision::extended : Precision::plain;
  return {{family, model, precision, {damping, cut}, surveys, null_level, dispersion}};
}

// The row whose y is outside the family, if there is one.
std::optional<Index> add_chunk(GlmPass& pass, const py::tuple& chunk, int threads) {
  const Batch batch = to_batch(chunk);
  try {
    compute(threads, [&](int count) { pass.add(batch, count); });
  } catch (const OutsideFamily& fault) {
    return fault.row;
  }
  return {};
}

PassSums sums_of(const GlmPass& pass) {
  return {std::bit_cast<Totals>(pass.totals), pass.rows, pass.sums, pass.layout};
}

void absorb(GlmPass& pass, const PassSums& part) {
  const auto& [totals, rows, sums, layout] = part;
  pass.absorb({{pass}, std::bit_cast<GlmTotals>(totals), rows, sums, layout});
}

py::dict result_of(const Glm& glm) {
  GlmResult fit = compute(1, [&](int) { return glm.result(); });
  py::dict result;
  result["model"] = std::move(fit.model);
  result["inverse"] = py::make_tuple(std::move(fit.inverse.covariance), fit.inverse.entangled,
                                     fit.inverse.undetermined, to_array(fit.inverse.inflation),
                                     fit.inverse.condition);
  result["separated"] = fit.separated;
  result["rank"] = fit.rank;
  result["figures"] = to_array(
      std::vector{fit.deviance, fit.null_deviance, fit.pearson, fit.dispersion, fit.loglik});
  result["iterations"] = fit.iterations;
  result["converged"] = fit.converged;
  return result;
}

Glm start(const Moments& data, Family family, bool intercept, bool has_offset, double alpha,
          bool drop, bool observed_information, int max_iterations, int threads) {
  require(data.targets == 1);
  return compute(threads, [&](int count) {
    return Glm(data,
               {family, intercept, has_offset, alpha, drop ? Collinear::drop : Collinear::min_norm,
                observed_information, max_iterations, count});
  });
}

using Output = py::array_t<double, py::array::c_style>;

void overwrite_with_means(Family family, Output values, int threads) {
  compute(threads, [&, to = values.mutable_data(), size = values.size()](int count) {
    to_means(family, to, size, count);
  });
}

void overwrite_with_residuals(Family family, Residual kind, const Doubles& y, Output values,
                              int threads) {
  require(y.size() == values.size());
  compute(threads, [&, to = values.mutable_data(), size = values.size()](int count) {
    to_residuals(family, kind, y.data(), to, size, count);
  });
}

}  // namespace

void bind_glm(py::module_& module) {
  py::enum_<Family>(module, "Family")
      .value("binomial", Family::binomial)
      .value("poisson", Family::poisson)
      .value("gamma", Family::gamma);
  py::enum_<Residual>(module, "Residual")
      .value("response", Residual::response)
      .value("pearson", Residual::pearson)
      .value("deviance", Residual::deviance);
  module.def("to_means", overwrite_with_means);
  module.def("to_residuals", overwrite_with_residuals);

  py::class_<GlmPass>(module, "GlmPass")
      .def(py::init(&begin_pass))
      .def_readonly("rows", &GlmPass::rows)
      .def("add", add_chunk)
      .def("sums", sums_of)
      .def("absorb", absorb);
  py::class_<Glm>(module, "Glm")
      .def(py::init(&start))
      .def_property_readonly("needs_pass", &Glm::needs_pass)
      .def("plan", plan_of)
      .def("advance",
           [](Glm& glm, const GlmPass& pass) { compute(1, [&](int) { glm.advance(pass); }); })
      .def("result", result_of);
}

}  // namespace linfast::bindings
