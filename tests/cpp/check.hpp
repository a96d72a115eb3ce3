// What the C++ tests share. They exist to run the core under sanitizers and on other architectures.
#pragma once

#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "moments/batch.hpp"

namespace linfast::test {

bool enrol(const char* name, void (*body)());

#define TEST(name)                                                         \
  static void name();                                                      \
  [[maybe_unused]] static const bool name##_enrolled = enrol(#name, name); \
  static void name()

#define CHECK(condition) \
  if (!(condition))      \
  throw std::logic_error(__FILE__ ":" + std::to_string(__LINE__) + ": " #condition)

template <class Error, class Work>
bool throws(Work work) {
  try {
    work();
  } catch (const Error&) {
    return true;
  }
  return false;
}

// Whole numbers, in buffers of exactly their size. Each row comes twice, with opposite noise, so
// least squares gives exactly y = 7 + the sum of (j + 1) x[j], and an RSS of rows * noise^2.
template <class T = double>
struct Problem {
  Problem(Index row_pairs, Index predictors, bool by_rows, int noise)
      : rows(2 * row_pairs), p(predictors), x(rows * p), y(rows, 7) {
    std::mt19937 random(1);
    const Index down = by_rows ? p : 1, across = by_rows ? 1 : rows;
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < p; ++j) {
        const T value = i % 2 ? x[(i - 1) * down + j * across] : static_cast<T>(random() % 41);
        x[i * down + j * across] = value;
        y[i] += static_cast<double>(j + 1) * value;
      }
      y[i] += i % 2 ? noise : -noise;
    }
    constexpr Index kSize = sizeof(T);
    const Type type = std::is_integral_v<T> ? Type::int64
                      : kSize == 8          ? Type::float64
                                            : Type::float32;
    batch.rows = rows;
    batch.blocks = {
        {reinterpret_cast<const std::byte*>(x.data()), type, p, down * kSize, across * kSize},
        column(y)};
    batch.targets = 1;
  }

  static Block column(const std::vector<double>& values) {
    return {reinterpret_cast<const std::byte*>(values.data()), Type::float64, 1, 8};
  }

  Index rows, p;
  std::vector<T> x;
  std::vector<double> y;
  Batch batch;
};

}  // namespace linfast::test
