// Reads the description of basis functions. It may come from a file, so every index is checked.
#include "bindings/common.hpp"
#include "kernels/expansion.hpp"

namespace linfast::bindings {
namespace {

Products to_products(const py::tuple& tables, Index inputs, Index functions) {
  const Array<Index> factors(tables[0]);
  require(factors.ndim() == 2 && factors.shape(0) >= functions && factors.shape(1) > 0 &&
          factors.shape(1) <= Products::kMostFactors);
  Products products{factors.shape(1), {factors.data(), factors.data() + factors.size()}};
  for (Index at = 0; at < factors.size(); ++at)
    require(products.factors[at] < inputs && (products.factors[at] >= 0 || at % products.degree));
  return products;
}

Piecewise to_piecewise(const py::tuple& tables, Index inputs) {
  Piecewise spline{tables[0].cast<Index>(), to_doubles(tables[1]), {}};
  require(inputs == 1 && spline.order > 0 && spline.order < 100);
  spline.pieces = to_doubles(tables[2], (std::ssize(spline.breaks) + 1) * spline.piece_size());
  return spline;
}

Radial to_radial(const py::tuple& tables, Index inputs, Index functions) {
  Radial radial{to_doubles(tables[0], inputs), to_doubles(tables[1])};
  require(std::ssize(radial.centres) >= functions * inputs);
  return radial;
}

}  // namespace

Block to_expanded_block(py::handle expanded, Index rows) {
  if (!py::hasattr(expanded, "tables")) throw py::type_error("expected an array");
  Expansion expansion;
  Index inputs = 0;
  for (const py::handle input : py::tuple(expanded.attr("inputs")))
    inputs += expansion.inputs.emplace_back(to_block(input, rows)).columns;
  expansion.first = expanded.attr("first").cast<Index>();
  const auto columns = expanded.attr("width").cast<Index>(), functions = expansion.first + columns;
  require(inputs > 0 && expansion.first >= 0 && columns > 0);

  const auto kind = expanded.attr("kind").cast<std::string>();
  const py::tuple tables(expanded.attr("tables"));
  if (kind == "products") {
    expansion.functions = to_products(tables, inputs, functions);
  } else if (kind == "piecewise") {
    expansion.functions = to_piecewise(tables, inputs);
  } else {
    expansion.functions = to_radial(tables, inputs, functions);
  }
  return {.type = Type::expanded,
          .columns = columns,
          .expansion = std::make_shared<Expansion>(std::move(expansion))};
}

}  // namespace linfast::bindings
