#include <cmath>

#include "bindings/common.hpp"
#include "smoothers/local_smoother.hpp"
#include "smoothers/spline.hpp"

namespace linfast::bindings {
namespace {

// The first pass and the second have the same face.
template <class Pass>
void add_chunk(Pass& pass, const py::tuple& chunk, int threads) {
  const Batch batch = to_batch(chunk);
  compute(threads, [&](int count) { pass.add(batch, count); });
}

template <class Pass>
py::class_<Pass> bind_first_pass(py::module_& module, const char* name) {
  return py::class_<Pass>(module, name)
      .def(py::init<>())
      .def("add", add_chunk<Pass>)
      .def_property_readonly("rows", [](const Pass& pass) { return pass.count().present; })
      .def_property_readonly("dropped", [](const Pass& pass) { return pass.count().dropped; });
}

// A row of values, and a row of variances if they are wanted.
template <class Model>
Doubles evaluate_rows(const Model& model, const py::tuple& chunk, bool variances, int threads) {
  const Batch batch = to_batch(chunk);
  Doubles out({Index{1} + variances, batch.rows});
  compute(threads, [&, to = out.mutable_data()](int count) {
    model.evaluate(batch, count, to, variances ? to + batch.rows : nullptr);
  });
  return out;
}

py::dict spline_state(const SplineCurve& curve) {
  py::dict state;
  state["origin"] = to_array(curve.origin);
  state["knots"] = to_array(curve.knots);
  state["pieces"] = to_array(curve.pieces);
  return state;
}

SplineCurve restore_spline(const py::dict& state) {
  const std::vector<double> knots = to_doubles(state["knots"]);
  require(knots.size() >= 2);
  return {to_doubles(state["origin"], 2), knots,
          to_doubles(state["pieces"], (std::ssize(knots) + 1) * SplineCurve::kPieceSize)};
}

LocalRule to_rule(const py::dict& rule) {
  const int kernel = rule["kernel"].cast<int>();
  const auto neighbors = rule["neighbors"].cast<Index>();
  require(kernel >= 0 && kernel <= int(Kernel::uniform) && neighbors >= 0);
  return {Kernel(kernel), rule["linear"].cast<bool>(), neighbors, to_doubles(rule["units"]),
          rule["exact"].cast<bool>()};
}

py::dict rule_of(const LocalSmoother& smoother) {
  const LocalRule& rule = smoother.rule();
  py::dict state;
  state["kernel"] = int(rule.kernel);
  state["linear"] = rule.linear;
  state["neighbors"] = rule.neighbors;
  state["units"] = to_array(rule.units);
  state["exact"] = rule.exact;
  return state;
}

py::dict local_state(const LocalSmoother& smoother) {
  const Points& points = smoother.tree().points();
  py::list columns;
  for (const Buffer<double>& column : points.columns)
    columns.append(Doubles(points.rows, column.data()));
  py::dict state;
  state["origin"] = to_array(smoother.origin());
  state["rule"] = rule_of(smoother);
  state["columns"] = columns;
  state["robustness"] = Doubles(smoother.robustness().size(), smoother.robustness().data());
  return state;
}

void copy_finite(const py::object& numbers, Index size, double* to) {
  const std::vector<double> values = to_doubles(numbers, size);
  require(std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); }));
  std::copy(values.begin(), values.end(), to);
}

LocalSmoother restore_local(const py::dict& state) {
  const LocalRule rule = to_rule(state["rule"]);
  const py::list columns = state["columns"];
  const Index dimensions = std::ssize(rule.units), extra = Index(columns.size()) - dimensions;
  require(dimensions >= 1 && dimensions <= kMaxDimensions && (extra == 1 || extra == 2));
  Points points(Index(py::len(columns[0])), dimensions, extra == 2);
  require(points.rows >= std::max<Index>(rule.neighbors, 1));
  for (Index j = 0; j < dimensions + extra; ++j)
    copy_finite(columns[j], points.rows, points.column(j));
  Buffer<double> robustness(py::len(state["robustness"]) ? points.rows : 0);
  copy_finite(state["robustness"], robustness.size(), robustness.data());
  const std::vector<double> origin = to_doubles(state["origin"], dimensions + 1);
  return compute(0, [&](int count) {
    return LocalSmoother(origin, std::move(points), rule, std::move(robustness), count);
  });
}

}  // namespace

void bind_smoothers(py::module_& module) {
  bind_first_pass<KnotSurvey>(module, "KnotSurvey")
      .def("knots", &KnotSurvey::knots)
      .def("distinct", [](const KnotSurvey& survey) { return survey.distinct().size(); });
  py::class_<SplineCurve>(module, "SplineCurve")
      .def("evaluate", evaluate_rows<SplineCurve>)
      .def("state", spline_state)
      .def_static("restore", restore_spline);
  py::class_<SplineSums>(module, "SplineSums")
      .def(py::init<const KnotSurvey&, std::vector<double>>())
      .def("add", add_chunk<SplineSums>)
      .def_readonly("rows", &SplineSums::rows)
      .def("fit", [](const SplineSums& sums, std::optional<double> df) {
        SplineFit fit = compute(1, [&](int) { return fit_spline(sums, df); });
        return py::make_tuple(std::move(fit.curve), fit.alpha, fit.df, fit.df_resid, fit.rss,
                              fit.finer_knots);
      });

  bind_first_pass<PointCollector>(module, "PointCollector");
  py::class_<LocalSmoother>(module, "LocalSmoother")
      .def(py::init([](PointCollector& rows, const py::dict& rule, int reweightings, int threads) {
        const LocalOptions options{to_rule(rule), reweightings};
        return compute(threads, [&](int count) { return LocalSmoother(rows, options, count); });
      }))
      .def("evaluate", evaluate_rows<LocalSmoother>)
      .def("rule", rule_of)
      .def("bounds",
           [](const LocalSmoother& smoother) {
             std::vector<std::pair<double, double>> sides;
             const PointTree& tree = smoother.tree();
             for (Index j = 0; j < tree.dimensions(); ++j)
               sides.emplace_back(tree.low(1)[j] + smoother.origin()[j],
                                  tree.high(1)[j] + smoother.origin()[j]);
             return sides;
           })
      .def("noise",
           [](const LocalSmoother& smoother, int threads) {
             const LocalNoise noise =
                 compute(threads, [&](int count) { return smoother.noise(count); });
             return py::make_tuple(noise.df, noise.df_resid, noise.sigma, noise.scale);
           })
      .def("state", local_state)
      .def_static("restore", restore_local);
}

}  // namespace linfast::bindings
