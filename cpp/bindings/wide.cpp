// Sparse rows, and the matrix-free solvers.
#include "bindings/common.hpp"
#include "models/iterative.hpp"
#include "models/sparse_model.hpp"

namespace linfast::bindings {
namespace {

template <class T>
bool holds(const py::handle array) {
  return py::isinstance<py::array_t<T, py::array::c_style>>(array);
}

template <class Value, class Place>
bool view_as(const py::array& values, const py::array& columns, const py::array& starts,
             SparseBatch& batch) {
  if (!holds<Value>(values) || !holds<Place>(columns) || !holds<Place>(starts)) return false;
  batch.x = Compressed<Value, Place>{static_cast<const Value*>(values.data()),
                                     static_cast<const Place*>(columns.data()),
                                     static_cast<const Place*>(starts.data())};
  return true;
}

// From a linfast._data.sparse.Compressed, and a chunk of the targets and the weights.
SparseBatch to_sparse(const py::tuple& x, const py::tuple& rest) {
  SparseBatch batch{{}, x[3].cast<Index>(), to_batch(rest)};
  const py::array values = x[0], columns = x[1], starts = x[2];
  require(starts.size() == batch.rest.rows + 1 && values.size() == columns.size());
  if (!view_as<double, std::int32_t>(values, columns, starts, batch) &&
      !view_as<double, std::int64_t>(values, columns, starts, batch) &&
      !view_as<float, std::int32_t>(values, columns, starts, batch) &&
      !view_as<float, std::int64_t>(values, columns, starts, batch))
    throw py::type_error("the arrays of a sparse matrix have other types than expected");
  return batch;
}

// From (shift, coefficients, constant, with_column_squares).
Direction to_direction(const py::tuple& parts, Index size) {
  return {to_doubles(parts[0], size), to_doubles(parts[1], size), parts[2].cast<double>(),
          parts[3].cast<bool>()};
}

template <class Rows>
py::tuple project(const Rows& batch, const Direction& direction, int threads) {
  const Projection sums =
      compute(threads, [&](int count) { return project_rows(batch, direction, count); });
  return py::make_tuple(sums.counts.rows, sums.counts.dropped, sums.total, sums.squares,
                        to_array(sums.products), to_array(sums.column_squares));
}

// From what `project` returns, or the sum of several.
Projection to_projection(const py::tuple& sums, std::optional<Index> size = {}) {
  return {{sums[0].cast<std::int64_t>(), sums[1].cast<std::int64_t>()},
          sums[2].cast<double>(),
          sums[3].cast<double>(),
          to_doubles(sums[4], size),
          to_doubles(sums[5])};
}

std::vector<Index> to_indices(const Array<Index>& places) {
  return {places.data(), places.data() + places.size()};
}

// With the number of columns in a pass.
struct Solving {
  IterativeSolver solver;
  Index width;
};

Solving start_solving(const py::tuple& totals, Index dense, Index targets,
                      const Array<Index>& columns, const Array<Index>& partly_stored,
                      bool intercept, double alpha, bool standardize, bool conjugate,
                      double tolerance, std::int64_t max_steps) {
  const Projection sums = to_projection(totals);
  const Index width = std::ssize(sums.products);
  require(0 < targets && targets <= dense && dense <= width);
  NormalEquations equations(sums, {dense, targets, to_indices(columns), to_indices(partly_stored),
                                   intercept, alpha, standardize});
  return {{std::move(equations), {conjugate, tolerance, max_steps}}, width};
}

py::tuple result_of(const Solving& solving) {
  static constexpr const char* kEndings[] = {"converged", "ill_conditioned", "exhausted"};
  const IterativeResult& result = solving.solver.result();
  return py::make_tuple(LinearModel(result.model), result.residual_squares, result.total_squares,
                        result.constant, result.underdetermined, result.steps,
                        kEndings[static_cast<int>(result.ending)], result.shortfall);
}

}  // namespace

void bind_wide(py::module_& module) {
  using Tuple = const py::tuple&;
  module.def("sparse_is_canonical", [](Tuple x, Tuple rest) {
    const SparseBatch batch = to_sparse(x, rest);
    const auto stored = static_cast<Index>(py::len(x[0]));
    return compute(0, [&](int count) { return is_canonical(batch, stored, count); });
  });
  module.def("sparse_full_columns",
             [](Tuple x, Tuple rest) { return full_columns(to_sparse(x, rest)); });
  module.def("sparse_moments", [](Tuple x, Tuple rest, int threads) {
    const SparseBatch batch = to_sparse(x, rest);
    return compute(threads, [&](int count) { return sparse_moments(batch, count); });
  });
  module.def("sparse_evaluate", [](const LinearModel& model, Tuple x, Tuple rest, int threads) {
    const SparseBatch batch = to_sparse(x, rest);
    Doubles out({batch.rest.rows, model.targets()});
    compute(threads,
            [&, to = out.mutable_data()](int count) { evaluate(model, batch, count, to); });
    return out;
  });
  module.def("sparse_project", [](Tuple x, Tuple rest, Tuple parts, int threads) {
    const SparseBatch batch = to_sparse(x, rest);
    return project(batch, to_direction(parts, batch.predictors + batch.rest.targets), threads);
  });
  module.def("project", [](Tuple chunk, Tuple parts, int threads) {
    const Batch batch = to_batch(chunk);
    Index size = batch.columns();
    for (const Term& term : batch.terms) size += term.levels;
    return project(batch, to_direction(parts, size), threads);
  });

  py::class_<Solving>(module, "IterativeSolver")
      .def(py::init(&start_solving))
      .def_property_readonly("needs_pass", [](const Solving& s) { return s.solver.needs_pass(); })
      .def("direction",
           [](const Solving& s) {
             const Direction next = s.solver.direction();
             return py::make_tuple(to_array(next.shift), to_array(next.coefficients), next.constant,
                                   next.with_column_squares);
           })
      .def("advance",
           [](Solving& s, Tuple sums) { s.solver.advance(to_projection(sums, s.width)); })
      .def("result", result_of);
}

}  // namespace linfast::bindings
