// Non-linear least squares. The model is a Python function, so the GIL is held while it is fitted.
#include "bindings/common.hpp"
#include "nonlinear/minimise.hpp"

namespace linfast::bindings {
namespace {

using namespace nonlinear;

// From a linfast._nonlinear.model.Model.
class PythonCurve final : public Curve {
 public:
  explicit PythonCurve(const py::object& model)
      : model_(model), function_(model.attr("function")), jac_(model.attr("jac")) {
    lower = to_doubles(model.attr("lower"));
    upper = to_doubles(model.attr("upper"), size());
    has_jacobian = !jac_.is_none();
    scalars_ = Doubles(size());
  }

  Index size() const { return std::ssize(lower); }

  void values(const Rows& rows, const Point& params, double* out) override {
    py::object given;
    try {
      given = call(function_, rows, params);
    } catch (const py::error_already_set& error) {
      if (!error.matches(PyExc_ArithmeticError)) throw;
      std::fill_n(out, rows.count, std::numeric_limits<double>::quiet_NaN());
      return;
    }
    if (!is_plain(given, rows.count)) {
      const py::tuple checked = model_.attr("checked_values")(given, rows.count);
      given = checked[0];
      epsilon = std::max(epsilon, checked[1].cast<double>());
      require(is_plain(given, rows.count));
    }
    std::memcpy(out, py::reinterpret_borrow<py::array>(given).data(), rows.count * sizeof(double));
  }

  void jacobian(const Rows& rows, const Point& params, double* out) override {
    const Doubles columns(model_.attr("checked_columns")(call(jac_, rows, params), rows.count));
    require(columns.size() == rows.count * size());
    std::memcpy(out, columns.data(), columns.nbytes());
  }

 private:
  static bool is_plain(const py::object& given, Index rows) {
    if (!py::isinstance<Doubles>(given)) return false;
    const auto array = py::reinterpret_borrow<py::array>(given);
    return array.ndim() == 1 && array.shape(0) == rows;
  }

  // The parameters go as NumPy's scalars: Python's own floats raise, or turn complex, for NaN.
  py::object call(const py::object& function, const Rows& rows, const Point& params) {
    require(std::ssize(params) == size());
    std::ranges::copy(params, scalars_.mutable_data());
    py::tuple arguments(1 + size());
    arguments[0] = py::handle(static_cast<PyObject*>(rows.x));
    for (Index j = 0; j < size(); ++j)
      arguments[1 + j] = owned(PySequence_GetItem(scalars_.ptr(), j));
    return owned(PyObject_CallObject(function.ptr(), arguments.ptr()));
  }

  static py::object owned(PyObject* result) {
    if (!result) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  }

  py::object model_, function_, jac_;
  Doubles scalars_;
};

// Keeps a linfast._nonlinear.rows.Batch alive, with its x in the form that the model takes.
struct HeldRows {
  HeldRows(const py::object& model, py::handle batch)
      : x(model.attr("form").attr("present")(batch.attr("x"))), y(batch.attr("y")) {
    if (const py::object given = batch.attr("weights"); !given.is_none()) weights.emplace(given);
    require(!weights || weights->size() == y.size());
  }

  Rows view() const { return {x.ptr(), y.size(), y.data(), weights ? weights->data() : nullptr}; }

  py::object x;
  Doubles y;
  std::optional<Doubles> weights;
};

// `batches` is None if the sample is all the rows.
struct HeldProblem {
  HeldProblem(const py::object& model, const py::object& batches, const py::object& some,
              const Moments& moments)
      : curve(model), sample(model, some), data(moments), problem(open(model, batches)) {}

  Problem open(const py::object& model, const py::object& batches) {
    require(data.centred && data.targets == 1);
    if (batches.is_none()) return {curve, sample.view()};
    const auto pass = [model, batches](const auto& visit) {
      for (const py::handle batch : batches) visit(HeldRows(model, batch).view());
    };
    return {curve, pass, data, sample.view()};
  }

  Point inside(const py::object& params) const {
    return curve.clip(to_doubles(params, curve.size()));
  }

  PythonCurve curve;
  HeldRows sample;
  Moments data;
  Problem problem;
};

// "lm", "gradient", or a function of a ScaledLoss and the most iterations.
Optimiser to_optimiser(const py::object& method) {
  if (py::isinstance<py::str>(method))
    return method.cast<std::string>() == "lm" ? Optimiser() : Optimiser(steepest_descent);
  return [method](const ScaledLoss& loss, Index most) {
    const py::tuple found = method(ScaledLoss(loss), most);
    return std::pair(to_doubles(found[0], loss.size()), found[1].cast<Index>());
  };
}

// The fields of a linfast._nonlinear.solve.Solution, or None.
py::object solve(HeldProblem& held, const py::object& start, const py::object& method, Index most,
                 int threads) {
  static constexpr const char* kFailures[] = {
      "", "wrong_jacobian", "exhausted", "undetermined", "stuck", "saddle"};
  const auto descent = minimise(held.problem, held.inside(start), to_optimiser(method), most);
  if (!descent) return py::none();
  const Tangent& end = descent->tangent;
  std::vector<std::pair<double, double>> differences;
  for (const auto& [step, error] : end.differences) differences.emplace_back(step, error);
  Inference found = compute(threads, [&](int count) { return infer(end, held.data, count); });
  auto& inverse = found.inverse;
  return py::make_tuple(
      to_array(end.params), differences, descent->iterations, kFailures[int(descent->failure)],
      descent->failed() ? end.undetermined() : std::vector<bool>(), std::move(found.model),
      py::make_tuple(std::move(inverse.covariance), inverse.entangled, inverse.undetermined,
                     to_array(inverse.inflation), inverse.condition),
      std::move(found.unit_covariance), found.rank, end.loss, found.sigma, found.loglik, found.r2);
}

Doubles curve_values(const py::object& model, const py::object& batch, const py::object& params) {
  PythonCurve curve(model);
  const HeldRows rows(model, batch);
  Doubles out(rows.y.size());
  curve.values(rows.view(), to_doubles(params), out.mutable_data());
  return out;
}

// A row for each parameter.
Doubles curve_columns(const py::object& model, const py::object& batch, const py::object& params,
                      const std::vector<std::pair<double, double>>& steps, const Doubles& centre) {
  PythonCurve curve(model);
  const HeldRows rows(model, batch);
  require(std::ssize(steps) == curve.size() && centre.size() == rows.y.size());
  std::vector<Difference> differences;
  for (const auto& [step, error] : steps) differences.push_back({step, error});
  Doubles out({curve.size(), Index{rows.y.size()}});
  Stencil(curve).columns(rows.view(), to_doubles(params, curve.size()), centre.data(), differences,
                         Order::second, curve.has_jacobian, out.mutable_data());
  return out;
}

}  // namespace

void bind_nonlinear(py::module_& module) {
  using Object = const py::object&;
  module.def("curve_values", curve_values);
  module.def("curve_columns", curve_columns);

  py::class_<ScaledLoss>(module, "ScaledLoss")
      .def_property_readonly("size", &ScaledLoss::size)
      .def("value", &ScaledLoss::value)
      .def("gradient",
           [](const ScaledLoss& loss, const Point& z) { return to_array(loss.gradient(z)); })
      .def("curvature", [](const ScaledLoss& loss, const Point& z, const Point& direction) {
        require(z.size() == direction.size());
        return to_array(loss.curvature(z, direction));
      });

  py::class_<HeldProblem>(module, "NonlinearProblem")
      .def(py::init<Object, Object, Object, const Moments&>())
      .def_property_readonly("y_norm",
                             [](const HeldProblem& held) { return held.problem.y_norm(); })
      .def_property_readonly("sample_rows",
                             [](const HeldProblem& held) { return held.sample.y.size(); })
      .def("sample_loss",
           [](HeldProblem& held, Object params) {
             return held.problem.sampled().loss(held.inside(params));
           })
      .def("best_start",
           [](HeldProblem& held, const std::vector<py::object>& given) {
             std::vector<Point> starts;
             for (Object start : given) starts.push_back(held.inside(start));
             return to_array(best_start(held.problem.sampled(), starts));
           })
      .def("solve", solve);
}

}  // namespace linfast::bindings
