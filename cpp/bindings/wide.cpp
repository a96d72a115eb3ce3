// Sparse rows, and the pass of the matrix-free solvers.
#include "bindings/common.hpp"
#include "moments/sparse.hpp"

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
  module.def("sparse_evaluate", [](Tuple x, Tuple rest, Tuple parts, int threads) {
    const SparseBatch batch = to_sparse(x, rest);
    const Direction direction = to_direction(parts, batch.predictors + batch.rest.targets);
    Doubles out(batch.rest.rows);
    compute(threads, [&, to = out.mutable_data()](int count) {
      evaluate_rows(batch, direction, count, to);
    });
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
}

}  // namespace linfast::bindings
