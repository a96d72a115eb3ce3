// What the binding files share. They are compiled once, for the baseline instruction set.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "linalg/matrix.hpp"
#include "moments/batch.hpp"
#include "runtime/parallel.hpp"
#include "runtime/resources.hpp"

namespace linfast::bindings {

namespace py = pybind11;

// For small arrays only: these copy input that is not contiguous and of their type.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Doubles = Array<double>;
using Codes = Array<std::int32_t>;

void bind_runtime(py::module_& module);
void bind_moments(py::module_& module);
void bind_linear(py::module_& module);
void bind_inference(py::module_& module);
void bind_penalised(py::module_& module);
void bind_wide(py::module_& module);
void bind_many(py::module_& module);
void bind_glm(py::module_& module);
void bind_smoothers(py::module_& module);
void bind_nonlinear(py::module_& module);

// A view of a linfast._data.chunk.Chunk, valid while the caller holds that.
Batch to_batch(const py::tuple& chunk);

// Likewise of an array, a Column, or a linfast._basis.expanded.Expanded.
Block to_block(py::handle object, Index rows);
Block to_expanded_block(py::handle expanded, Index rows);

// Extended numbers cross to Python as arrays whose last axis is (high, low).
Doubles to_array(std::span<const Extended> values);
Doubles to_array(const std::vector<double>& values);
Doubles to_square(const Symmetric& matrix);  // rounded to double

// These check the size, if one is given, because their input may come from a file.
Vector to_vector(const py::object& pairs, std::optional<Index> size = {});
std::vector<double> to_doubles(const py::object& numbers, std::optional<Index> size = {});
Symmetric to_symmetric(const py::object& packed, Index size);

inline Precision to_precision(const py::object& extended) {
  return extended.cast<bool>() ? Precision::extended : Precision::plain;
}

inline void require(bool consistent) {
  if (!consistent) throw py::value_error("the sizes of the arrays do not agree");
}

// A code for each row, each below `count`.
inline void require_codes(const Codes& codes, Index rows, Index count) {
  require(codes.size() == rows);
  std::int32_t largest = -1;
  for (const std::int32_t code : std::span(codes.data(), rows)) largest = std::max(largest, code);
  require(largest < count);
}

void raise_pending_signal();

// Returns work(threads), run without the GIL and open to Ctrl-C. Zero threads means the default.
template <class Work>
auto compute(int threads, Work work) {
  if (threads == 0) threads = default_threads();
  const py::gil_scoped_release unlocked;
  const InterruptScope interruptible(raise_pending_signal);
  return work(std::min(threads, kMaxThreads));
}

}  // namespace linfast::bindings
