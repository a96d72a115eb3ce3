#include "bindings/common.hpp"
#include "moments/accumulate.hpp"
#include "moments/keys.hpp"

namespace linfast::bindings {
namespace {

py::dict state_of(const Moments& m) {
  py::dict state;
  state["counts"] = py::array_t<std::int64_t>(
      py::make_tuple(m.predictors, m.targets, m.counts.rows, m.counts.dropped));
  if (!m.centred) return state;
  state["weights"] = to_array(Vector{m.weight, m.counts.log_weights});
  state["origin"] = to_array(m.origin);
  state["offset"] = to_array(m.offset);
  state["roundoff"] = to_array(m.roundoff);
  state["centred"] = to_array(m.centred->packed());
  if (!m.terms) return state;
  py::list shapes;
  for (const auto& shape : m.terms->shapes)
    shapes.append(py::make_tuple(shape.levels, shape.key, shape.roundoff));
  state["terms"] = Doubles(shapes);
  Vector sums;
  for (const auto* tables : {&m.terms->dense, &m.terms->pairs})
    for (const Vector& table : *tables) sums.insert(sums.end(), table.begin(), table.end());
  state["term_sums"] = to_array(sums);
  return state;
}

TermSums restore_terms(const py::dict& state, Index width) {
  const Vector sums = to_vector(state["term_sums"]);
  std::vector<TermSums::Shape> shapes;
  double entries = 0;
  for (const auto& [levels, key, roundoff] :
       state["terms"].cast<std::vector<std::array<double, 3>>>()) {
    require(levels >= 0 && levels <= static_cast<double>(sums.size()) && key >= 0 && key < 1e6);
    shapes.push_back({static_cast<Index>(levels), static_cast<int>(key), roundoff});
    entries += levels * static_cast<double>(width);
    for (const auto& other : shapes)
      entries +=
          other.key == shapes.back().key ? levels : levels * static_cast<double>(other.levels);
  }
  require(entries == static_cast<double>(sums.size()) &&
          entries >= static_cast<double>(shapes.size() * shapes.size() / 2));
  TermSums terms(std::move(shapes), width);
  auto from = sums.begin();
  for (auto* tables : {&terms.dense, &terms.pairs})
    for (Vector& table : *tables)
      for (Extended& sum : table) sum = *from++;
  return terms;
}

Moments restore_moments(const py::dict& state) {
  const auto [predictors, targets, rows, dropped] =
      state["counts"].cast<std::array<std::int64_t, 4>>();
  require(predictors >= 0 && predictors < 1 << 24 && targets > 0 && targets < 1 << 24 &&
          rows >= 0 && dropped >= 0);
  Moments m(predictors, targets);
  m.counts = {rows, dropped};
  if (rows == 0) return m;
  const Vector weights = to_vector(state["weights"], 2);
  m.weight = weights[0];
  m.counts.log_weights = weights[1];
  m.origin = to_doubles(state["origin"], m.columns());
  m.offset = to_vector(state["offset"], m.columns());
  m.roundoff = to_doubles(state["roundoff"], m.columns());
  m.centred = std::make_shared<Symmetric>(to_symmetric(state["centred"], m.columns()));
  if (state.contains("terms"))
    m.terms = std::make_shared<TermSums>(restore_terms(state, m.columns() + 1));
  require(m.weight.hi > 0);
  return m;
}

// For each term, the sum of the weights times its values in each level.
std::vector<Doubles> level_totals(const Moments& m) {
  std::vector<Doubles> totals;
  for (std::size_t t = 0; m.terms && t < m.terms->shapes.size(); ++t) {
    double* to = totals.emplace_back(m.terms->shapes[t].levels).mutable_data();
    for (Index level = 0; level < m.terms->shapes[t].levels; ++level)
      to[level] = m.terms->dense[t][(level + 1) * m.terms->width - 1].hi;
  }
  return totals;
}

Moments renumbered(Moments m, const std::vector<std::vector<Index>>& maps,
                   const std::vector<Index>& levels) {
  if (m.terms) m.terms = std::make_shared<TermSums>(m.terms->renumbered(maps, levels));
  return m;
}

Codes number_keys(KeyIndex& index, const Array<std::int64_t>& keys,
                  const std::optional<Array<bool>>& hidden) {
  require(!hidden || hidden->size() == keys.size());
  Codes codes(keys.size());
  compute(1, [&, out = codes.mutable_data()](int) {
    index.number(keys.data(), hidden ? hidden->data() : nullptr, keys.size(), out);
  });
  return codes;
}

}  // namespace

void bind_moments(py::module_& module) {
  const py::call_guard<py::gil_scoped_release> unlocked;
  py::class_<Moments>(module, "Moments")
      .def_readonly("predictors", &Moments::predictors)
      .def_readonly("targets", &Moments::targets)
      .def_property_readonly("rows", [](const Moments& m) { return m.counts.rows; })
      .def_property_readonly("dropped", [](const Moments& m) { return m.counts.dropped; })
      .def("uncentred", [](const Moments& m) { return to_square(m.uncentred()); })
      .def("level_totals", level_totals)
      .def("renumbered", renumbered, unlocked)
      .def("arranged", arrange, unlocked)
      .def("merged", merge, unlocked)
      .def("state", state_of)
      .def_static("restore", restore_moments)
      .def(py::pickle(&state_of, &restore_moments));

  module.def("accumulate", [](const Moments* so_far, const py::tuple& chunk, int threads) {
    const Batch batch = to_batch(chunk);
    return compute(threads, [&](int count) {
      return so_far ? accumulate(*so_far, batch, count)
                    : accumulate(Moments(batch.predictors(), batch.targets), batch, count);
    });
  });

  py::class_<KeyIndex>(module, "KeyIndex")
      .def(py::init())
      .def("number", number_keys)
      .def("__len__", [](const KeyIndex& index) { return index.keys().size(); })
      .def("keys", [](const KeyIndex& index) {
        return Array<std::int64_t>(std::ssize(index.keys()), index.keys().data());
      });
}

}  // namespace linfast::bindings
