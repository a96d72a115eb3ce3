#include "bindings/common.hpp"
#include "models/least_squares.hpp"

namespace linfast::bindings {
namespace {

// One column a target, with the intercept in the first row.
Doubles coefficients(const LinearModel& model) {
  Doubles table({model.predictors() + 1, model.targets()});
  auto entries = table.mutable_unchecked<2>();
  for (Index t = 0; t < model.targets(); ++t) {
    entries(0, t) = model.intercept(t).hi + 0.0;  // no negative zero
    for (Index j = 0; j < model.predictors(); ++j) entries(j + 1, t) = model.slopes[t][j].hi + 0.0;
  }
  return table;
}

py::dict state_of(const LinearModel& model) {
  Vector slopes;
  for (const Vector& target : model.slopes)
    slopes.insert(slopes.end(), target.begin(), target.end());
  py::dict state;
  state["centre"] = to_array(model.centre);
  state["slopes"] = to_array(slopes);
  state["levels"] = to_array(model.levels);
  state["extended"] = model.precision == Precision::extended;
  return state;
}

LinearModel restore_model(const py::dict& state) {
  LinearModel model{
      to_doubles(state["centre"]), {}, to_vector(state["levels"]), to_precision(state["extended"])};
  const Index p = model.predictors();
  const Vector slopes = to_vector(state["slopes"], p * model.targets());
  require(model.targets() > 0);
  for (Index t = 0; t < model.targets(); ++t)
    model.slopes.emplace_back(slopes.begin() + t * p, slopes.begin() + (t + 1) * p);
  return model;
}

Doubles evaluate_chunk(const LinearModel& model, const py::tuple& chunk, bool flat, int threads) {
  const Batch batch = to_batch(chunk);
  Doubles out =
      flat ? Doubles(batch.rows * model.targets()) : Doubles({batch.rows, model.targets()});
  compute(threads, [&, to = out.mutable_data()](int count) { evaluate(model, batch, count, to); });
  return out;
}

// One column a target: the residual and the explained squares, and the sum of the weights'
// logarithms.
Doubles squares(const LeastSquares& fit) {
  std::vector<double> rows = fit.residual_squares();
  rows.insert(rows.end(), fit.explained_squares().begin(), fit.explained_squares().end());
  rows.resize(3 * fit.residual_squares().size(), fit.log_weights());
  return Doubles({Index{3}, fit.model().targets()}, rows.data());
}

}  // namespace

void bind_linear(py::module_& module) {
  py::class_<LinearModel>(module, "LinearModel")
      .def("coefficients", coefficients)
      .def("evaluate", evaluate_chunk)
      .def("state", state_of)
      .def_static("restore", restore_model)
      .def(py::pickle(&state_of, &restore_model));

  py::class_<LeastSquares>(module, "LeastSquares")
      .def_property_readonly("model", [](const LeastSquares& fit) { return fit.model(); })
      .def("coefficients", [](const LeastSquares& fit) { return coefficients(fit.model()); })
      .def_property_readonly("rank", &LeastSquares::rank)
      .def_property_readonly("has_full_rank", &LeastSquares::has_full_rank)
      .def_property_readonly("squares", squares)
      .def("inverse", [](const LeastSquares& fit, int threads) {
        auto inverse = compute(threads, [&](int count) { return fit.inverse(count); });
        return py::make_tuple(std::move(inverse.covariance), inverse.entangled,
                              inverse.undetermined, to_array(inverse.inflation), inverse.condition);
      });

  module.def("least_squares",
             [](const Moments& moments, bool intercept, bool lu, bool drop, int threads) {
               return compute(threads, [&](int count) {
                 return LeastSquares(moments, intercept,
                                     {lu ? Solver::lu : Solver::cholesky,
                                      drop ? Collinear::drop : Collinear::min_norm, count});
               });
             });
}

}  // namespace linfast::bindings
