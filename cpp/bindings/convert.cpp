// Between Python objects and the core's types. User data is viewed, never copied.
#include <bit>

#include "bindings/common.hpp"

namespace linfast::bindings {
namespace {

Type type_of(const py::dtype& dtype) {
  const auto size = static_cast<std::size_t>(dtype.itemsize());
  const int rank = std::countr_zero(size);
  const auto nth = [&](Type first) { return static_cast<Type>(static_cast<int>(first) + rank); };
  switch (dtype.kind()) {
    case 'f':
      return size == 8   ? Type::float64
             : size == 4 ? Type::float32
             : size == 2 ? Type::float16
                         : Type::long_double;
    case 'b': return Type::boolean;
    case 'i': return nth(Type::int8);
    case 'u': return nth(Type::uint8);
    case 'm':
    case 'M': return Type::time;
    default: throw py::type_error("expected an array of real numbers");
  }
}

Block view(py::handle object, Index rows) {
  if (!py::isinstance<py::array>(object)) throw py::type_error("expected an array");
  const auto array = py::reinterpret_borrow<py::array>(object);
  if (array.ndim() < 1 || array.ndim() > 2 || array.shape(0) != rows)
    throw py::value_error("an array has the wrong shape");
  const py::dtype dtype = array.dtype();
  return {.data = static_cast<const std::byte*>(array.data()),
          .type = type_of(dtype),
          .columns = array.ndim() == 2 ? array.shape(1) : 1,
          .row_stride = array.strides(0),
          .column_stride = array.ndim() == 2 ? array.strides(1) : 0,
          .byte_swapped =
              dtype.byteorder() == (std::endian::native == std::endian::little ? '>' : '<')};
}

// From a linfast._data.chunk.Term.
Term to_term(const py::tuple& term, Index rows) {
  const Block codes = view(term[0], rows);
  require(codes.type == Type::int32 && !codes.byte_swapped && codes.columns == 1 &&
          (codes.row_stride == 4 || rows < 2));
  Term result{reinterpret_cast<const std::int32_t*>(codes.data),
              term[1].cast<Index>(),
              term[2].cast<int>(),
              {}};
  if (const py::object values = term[3]; !values.is_none()) result.values = to_block(values, rows);
  return result;
}

// A frame hands over its columns one by one. Evenly spaced ones are read faster as one block.
bool extend(Block& block, const Block& next) {
  if (next.columns != 1 || block.columns == 0 || next.type != block.type ||
      next.type == Type::time || next.expansion || next.row_stride != block.row_stride ||
      next.byte_swapped != block.byte_swapped || next.mask.data || block.mask.data)
    return false;
  const auto gap = static_cast<Index>(reinterpret_cast<std::uintptr_t>(next.data) -
                                      reinterpret_cast<std::uintptr_t>(block.data));
  if (block.columns == 1) block.column_stride = gap;
  if (gap != block.columns * block.column_stride) return false;
  ++block.columns;
  return true;
}

}  // namespace

Block to_block(py::handle object, Index rows) {
  if (py::isinstance<py::array>(object)) return view(object, rows);
  if (!py::isinstance<py::tuple>(object)) return to_expanded_block(object, rows);
  const auto column = py::reinterpret_borrow<py::tuple>(object);
  Block block = view(column[0], rows);
  if (const py::object hidden = column[1]; !hidden.is_none()) {
    const Block mask = view(hidden, rows);
    if (mask.type != Type::boolean || mask.columns != block.columns)
      throw py::value_error("a mask has the wrong shape");
    block.mask = {reinterpret_cast<const std::uint8_t*>(mask.data), false, 0, mask.row_stride,
                  mask.column_stride};
  } else if (const py::object valid = column[2]; !valid.is_none()) {
    const auto offset = column[3].cast<Index>(), bytes = static_cast<Index>(py::len(valid));
    if (offset < 0 || divide_up(offset + rows, 8) > bytes)
      throw py::value_error("a bitmap is too short");
    block.mask = {reinterpret_cast<const std::uint8_t*>(view(valid, bytes).data), true, offset, 1,
                  0};
  }
  std::tie(block.seconds, block.ticks) = column[4].cast<std::pair<double, double>>();
  return block;
}

Batch to_batch(const py::tuple& chunk) {
  Batch batch;
  batch.rows = chunk[0].cast<Index>();
  const py::tuple x = chunk[1], y = chunk[2];
  batch.blocks.reserve(x.size() + y.size());
  for (const py::handle column : x) {
    const Block block = to_block(column, batch.rows);
    if (batch.blocks.empty() || !extend(batch.blocks.back(), block)) batch.blocks.push_back(block);
  }
  for (const py::handle block : y)
    batch.targets += batch.blocks.emplace_back(to_block(block, batch.rows)).columns;
  if (const py::object weights = chunk[3]; !weights.is_none())
    batch.weights = to_block(weights, batch.rows);
  if (batch.weights && batch.weights->columns != 1)
    throw py::value_error("weights must be one column");
  batch.missing = chunk[4].cast<bool>() ? Missing::drop : Missing::raise;
  for (const py::handle term : py::tuple(chunk[5]))
    batch.terms.push_back(to_term(py::reinterpret_borrow<py::object>(term), batch.rows));
  if (const py::object layout = chunk[6]; !layout.is_none()) {
    const Array<Index> places(layout);
    batch.layout.assign(places.data(), places.data() + places.size());
  }
  return batch;
}

Doubles to_array(std::span<const Extended> values) {
  return Doubles({std::ssize(values), Index{2}}, reinterpret_cast<const double*>(values.data()));
}

Doubles to_array(const std::vector<double>& values) {
  return Doubles(std::ssize(values), values.data());
}

Doubles to_square(const Symmetric& matrix) {
  Doubles square({matrix.size(), matrix.size()});
  auto entries = square.mutable_unchecked<2>();
  for (Index i = 0; i < matrix.size(); ++i)
    for (Index j = i; j < matrix.size(); ++j) entries(i, j) = entries(j, i) = matrix.row(i)[j].hi;
  return square;
}

Vector to_vector(const py::object& pairs, std::optional<Index> size) {
  const Doubles array(pairs);
  require(array.ndim() == 2 && array.shape(1) == 2 &&
          array.shape(0) == size.value_or(array.shape(0)));
  const auto* first = reinterpret_cast<const Extended*>(array.data());
  return {first, first + array.shape(0)};
}

std::vector<double> to_doubles(const py::object& numbers, std::optional<Index> size) {
  const Doubles array(numbers);
  require(array.ndim() == 1 && array.size() == size.value_or(array.size()));
  return {array.data(), array.data() + array.size()};
}

Symmetric to_symmetric(const py::object& packed, Index size) {
  const Vector entries = to_vector(packed, size * (size + 1) / 2);
  Symmetric matrix(size);
  std::ranges::copy(entries, matrix.packed().begin());
  return matrix;
}

}  // namespace linfast::bindings
