// Elementary functions of vectors, good to about an ulp over all doubles, with the C library's
// results for zero, infinities and NaN. No header that the bindings include may include this one.
#pragma once

#include <array>
#include <limits>

#include "base/simd.hpp"

namespace linfast {
namespace elementary {

// log 2, split so that the first part times any exponent is exact.
inline constexpr double kLog2High = 0x1.62e42feep-1, kLog2Low = 0x1.a39ef35793c76p-33;

// A small number added to this is rounded to an integer, which the low bits of the sum then hold.
inline constexpr double kRounder = 0x1.8p52;

// c[0] + c[1] x + ..., as two chains in x^2 that run side by side.
template <std::size_t N>
LINFAST_INLINE Vec polynomial(const std::array<double, N>& c, Vec x) {
  static_assert(N % 2 == 0);
  const Vec square = x * x;
  Vec even = splat(c[N - 2]), odd = splat(c[N - 1]);
  unroll<N / 2 - 1>([&](auto i) LINFAST_INLINE_LAMBDA {
    even = multiply_add(even, square, splat(c[N - 4 - 2 * i]));
    odd = multiply_add(odd, square, splat(c[N - 3 - 2 * i]));
  });
  return multiply_add(odd, x, even);
}

// (exp(r) - 1 - r) / r^2 = 1/2! + r/3! + ...
inline constexpr auto kExpSeries = [] {
  std::array<double, 12> c{};
  double factorial = 1;
  for (std::size_t i = 0; i < c.size(); ++i) c[i] = 1 / (factorial *= static_cast<double>(i + 2));
  return c;
}();

// (2 atanh(s) - 2 s) / s^3 = 2/3 + 2 s^2/5 + ...
inline constexpr auto kLogSeries = [] {
  std::array<double, 10> c{};
  for (std::size_t i = 0; i < c.size(); ++i) c[i] = 2 / static_cast<double>(2 * i + 3);
  return c;
}();

// 2^k, given k + kRounder for a k in the range of normal exponents.
LINFAST_INLINE Vec power_of_two(Vec rounded) {
  return from_bits(((bits(rounded) + 1023) & 0x7ff) << 52);
}

}  // namespace elementary

LINFAST_INLINE Vec exp(Vec x) {
  using namespace elementary;
  x = x < -746.0 ? splat(-746) : x;
  x = x > 710.0 ? splat(710) : x;
  const Vec k = multiply_add(x, splat(0x1.71547652b82fep0), splat(kRounder)) - kRounder;
  const Vec r = multiply_add(k, splat(-kLog2Low), multiply_add(k, splat(-kLog2High), x));
  const Vec mantissa = 1.0 + multiply_add(r * r, polynomial(kExpSeries, r), r);
  // In two factors, because 2^k itself may be out of range.
  const Vec half = multiply_add(k, splat(0.5), splat(kRounder));
  return mantissa * power_of_two(half) * power_of_two(k - (half - kRounder) + kRounder);
}

LINFAST_INLINE Vec log(Vec x) {
  using namespace elementary;
  using Limits = std::numeric_limits<double>;
  using Unsigned = std::uint64_t __attribute__((vector_size(sizeof(Vec))));
  const auto subnormal = x < Limits::min();
  const Vec normal = subnormal ? x * 0x1p54 : x;

  // normal = 2^k (1 + f), with 1 + f between the roots of 1/2 and 2.
  const auto root_half = reinterpret_cast<Unsigned>(splat(0x1.6a09e667f3bcdp-1));
  const auto moved =
      reinterpret_cast<Unsigned>(normal) + (reinterpret_cast<Unsigned>(splat(1)) - root_half);
  const Vec f = reinterpret_cast<Vec>((moved & 0xfffffffffffffU) + root_half) - 1.0;
  const Vec biased = from_bits(reinterpret_cast<Bits>(moved >> 52) | bits(splat(kRounder)));
  const Vec k = biased - (subnormal ? splat(kRounder + 1023 + 54) : splat(kRounder + 1023));

  // log(1 + f) = 2 atanh(s), arranged so that the rounding of s touches only a small correction.
  const Vec s = f / (2.0 + f), square = s * s, half_f2 = 0.5 * f * f;
  const Vec tail = multiply_add(square, polynomial(kLogSeries, square), half_f2);
  const Vec small = multiply_add(s, tail, k * kLog2Low) - half_f2;
  const Vec result = multiply_add(k, splat(kLog2High), f + small);

  const Vec not_positive = x == 0.0 ? splat(-Limits::infinity()) : splat(Limits::quiet_NaN());
  return x > 0.0 ? (x < Limits::infinity() ? result : x) : not_positive;
}

}  // namespace linfast
