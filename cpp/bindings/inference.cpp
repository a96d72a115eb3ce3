#include "bindings/common.hpp"
#include "models/sandwich.hpp"

namespace linfast::bindings {
namespace {

py::dict state_of(const Covariance& covariance) {
  py::dict state;
  state["centre"] = to_array(covariance.centre);
  state["matrix"] = to_array(covariance.matrix.packed());
  state["extended"] = covariance.precision == Precision::extended;
  return state;
}

Covariance restore_covariance(const py::dict& state) {
  std::vector<double> centre = to_doubles(state["centre"]);
  Symmetric matrix = to_symmetric(state["matrix"], std::ssize(centre) + 1);
  return {std::move(centre), std::move(matrix), to_precision(state["extended"])};
}

// The sum of factors[k] * parts[k]. They have one centre.
Covariance combine(const std::vector<const Covariance*>& parts,
                   const std::vector<double>& factors) {
  Covariance total{parts.at(0)->centre, Symmetric(parts[0]->matrix.size()), parts[0]->precision};
  for (std::size_t k = 0; k < parts.size(); ++k) {
    require(parts[k]->centre == total.centre);
    add_scaled(factors.at(k), parts[k]->matrix.packed().data(), total.matrix.packed().data(),
               std::ssize(total.matrix.packed()));
  }
  return total;
}

Doubles variance_of_chunk(const Covariance& covariance, const py::tuple& chunk, int threads) {
  const Batch batch = to_batch(chunk);
  Doubles out(batch.rows);
  compute(threads, [&, to = out.mutable_data()](int count) {
    fitted_variance(covariance, batch, count, to);
  });
  return out;
}

double wald(const Covariance& covariance, const LinearModel& model, Index target,
            const Doubles& restrictions, const Doubles& values, int threads) {
  require(restrictions.ndim() == 2);
  std::vector<std::vector<double>> rows;
  for (Index i = 0; i < restrictions.shape(0); ++i)
    rows.emplace_back(restrictions.data(i), restrictions.data(i) + restrictions.shape(1));
  const std::vector<double> wanted = to_doubles(values);
  return compute(threads, [&](int count) {
    return wald_statistic(model, target, covariance, rows, wanted, count);
  });
}

void add_chunk(Sandwich& sandwich, const py::tuple& chunk, const std::optional<Codes>& codes,
               Index clusters, int threads) {
  const Batch batch = to_batch(chunk);
  require(!codes || codes->size() == batch.rows);
  compute(threads, [&](int count) {
    sandwich.add(batch, codes ? codes->data() : nullptr, clusters, count);
  });
}

py::tuple sums_of(Sandwich& sandwich) {
  const ScoreSums part = sandwich.sums();
  return py::make_tuple(part.rows, to_array(part.shift), to_array(part.products.packed()),
                        to_array(part.of_cluster), py::bytes(part.seen.data(), part.seen.size()));
}

void absorb(Sandwich& sandwich, const py::tuple& sums, const Codes& codes, Index clusters) {
  const auto rows = sums[0].cast<std::int64_t>();
  if (rows == 0) return;
  const std::vector<double> shift = to_doubles(sums[1]);
  const auto seen = sums[4].cast<std::string>();
  const Index size = std::ssize(shift) + 1;
  require_codes(codes, std::ssize(seen), clusters);
  sandwich.absorb({rows,
                   shift,
                   to_symmetric(sums[2], size),
                   to_vector(sums[3], size * std::ssize(seen)),
                   {seen.begin(), seen.end()}},
                  codes.data(), clusters);
}

}  // namespace

void bind_inference(py::module_& module) {
  py::class_<Covariance>(module, "Covariance")
      .def("about_zero",
           [](const Covariance& c) {
             return to_square(c.about(std::vector<double>(c.centre.size())).matrix);
           })
      .def("fitted_variance", variance_of_chunk)
      .def("wald", wald)
      .def("state", state_of)
      .def_static("restore", restore_covariance)
      .def(py::pickle(&state_of, &restore_covariance))
      .def_static("combine", combine);

  py::class_<Sandwich::Fit>(module, "SandwichFit")
      .def(py::init<LinearModel, Index, Covariance, double, std::optional<Family>>());
  py::class_<Sandwich>(module, "Sandwich")
      .def_static("by_rows", Sandwich::by_rows)
      .def_static("by_clusters", Sandwich::by_clusters)
      .def_static("by_lags", Sandwich::by_lags)
      .def("add", add_chunk)
      .def("sums", sums_of)
      .def("absorb", absorb)
      .def("finish",
           [](Sandwich& sandwich, int threads) {
             return compute(threads, [&](int count) { return sandwich.finish(count); });
           })
      .def_readonly("rows", &Sandwich::rows)
      .def_readonly("clusters", &Sandwich::clusters);
}

}  // namespace linfast::bindings
