// Grouped and rolling fits.
#include "bindings/common.hpp"
#include "models/grouped.hpp"
#include "models/rolling.hpp"

namespace linfast::bindings {
namespace {

// The arrays of a linfast._results.many.Fits.
struct Results {
  Results(const Columns& columns, Index fits, bool intercept, bool anchored)
      : coef({fits, columns.predictors + intercept, columns.targets}),
        stderrs({fits, columns.predictors + intercept, columns.targets}),
        r2({fits, columns.targets}),
        anchors({fits, anchored ? columns.count() : 0}),
        rows(fits),
        status(fits),
        table{intercept,
              coef.mutable_data(),
              stderrs.mutable_data(),
              r2.mutable_data(),
              rows.mutable_data(),
              reinterpret_cast<Status*>(status.mutable_data()),
              anchored ? anchors.mutable_data() : nullptr} {}

  py::tuple arrays() const { return py::make_tuple(coef, stderrs, r2, rows, status, anchors); }

  Doubles coef, stderrs, r2, anchors;
  Array<std::int64_t> rows;
  Array<std::uint8_t> status;
  FitTable table;
};

void add_to_groups(Groups& groups, const py::tuple& chunk, const Codes& codes, Index count,
                   int threads) {
  const Batch batch = to_batch(chunk);
  require_codes(codes, batch.rows, count);
  compute(threads, [&](int used) { groups.add(batch, codes.data(), count, used); });
}

py::tuple sums_of(const Groups& groups) {
  Doubles sums(groups.size() * groups.sums_per_group());
  groups.write_sums(sums.mutable_data());
  return py::make_tuple(sums, to_array(groups.columns().roundoff), groups.dropped());
}

void absorb(Groups& groups, const py::tuple& part, const Codes& codes, Index count, int threads) {
  const Doubles sums(part[0]);
  require_codes(codes, sums.size() / groups.sums_per_group(), count);
  const Groups::Part theirs{{sums.data(), static_cast<std::size_t>(sums.size())},
                            to_doubles(part[1], groups.columns().count()),
                            part[2].cast<Index>()};
  compute(threads, [&](int used) { groups.absorb(theirs, codes.data(), count, used); });
}

py::tuple solve_groups(const Groups& groups, const Array<Index>& order, bool intercept,
                       int threads) {
  const std::span<const Index> wanted(order.data(), order.size());
  require(std::ranges::all_of(wanted, [&](Index g) { return g >= 0 && g < groups.size(); }));
  const Results results(groups.columns(), order.size(), intercept, true);
  compute(threads, [&](int used) { groups.solve(wanted, results.table, used); });
  return results.arrays();
}

Doubles predict_chunk(const py::tuple& chunk, const Codes& codes, const Doubles& coef,
                      const Doubles& anchors, bool intercept, int threads) {
  const Batch batch = to_batch(chunk);
  const Index predictors = coef.shape(1) - intercept, targets = coef.shape(2);
  require(predictors >= 0 && anchors.size() == coef.shape(0) * (predictors + targets));
  require_codes(codes, batch.rows, coef.shape(0));
  Doubles out({batch.rows, targets});
  compute(threads, [&, to = out.mutable_data()](int used) {
    predict_groups(batch, codes.data(), predictors, targets, intercept, coef.data(), anchors.data(),
                   used, to);
  });
  return out;
}

// `window` counts rows if there are no times, and is otherwise of their type. Zero expands.
// If a time is out of order, gives its row and the row before it in place of the arrays.
template <class Time, class Span>
py::tuple solve_windows(const Rolling& rolling, const std::optional<Codes>& codes, Index groups,
                        const std::optional<py::array_t<Time, py::array::c_style>>& times,
                        Span window, double halflife, Index least_rows, bool intercept,
                        int threads) {
  if (codes) require_codes(*codes, rolling.rows(), groups);
  require(!times || times->size() == rolling.rows());
  const Results results(rolling.columns(), rolling.rows(), intercept, false);
  try {
    compute(threads, [&](int used) {
      Windows windows(rolling.rows(), codes ? codes->data() : nullptr, groups);
      if (times) windows.set_times(times->data());
      if (window > 0)
        times ? windows.limit_span(window) : windows.limit_rows(static_cast<Index>(window));
      rolling.solve(windows, {least_rows, halflife}, results.table, used);
    });
  } catch (const OutOfOrder& fault) {
    return py::make_tuple(fault.row, fault.previous);
  }
  return results.arrays();
}

}  // namespace

void bind_many(py::module_& module) {
  py::class_<Groups>(module, "Groups")
      .def(py::init<Index, Index>())
      .def("add", add_to_groups)
      .def("sums", sums_of)
      .def("absorb", absorb)
      .def("solve", solve_groups)
      .def_property_readonly("dropped", &Groups::dropped);
  module.def("predict_groups", predict_chunk);

  py::class_<Rolling>(module, "Rolling")
      .def(py::init<Index, Index>())
      .def("add",
           [](Rolling& rolling, const py::tuple& chunk, int threads) {
             const Batch batch = to_batch(chunk);
             compute(threads, [&](int used) { rolling.add(batch, used); });
           })
      .def("solve_by_ticks", solve_windows<std::int64_t, std::uint64_t>)
      .def("solve_by_reals", solve_windows<double, double>)
      .def_property_readonly("dropped", &Rolling::dropped);
}

}  // namespace linfast::bindings
