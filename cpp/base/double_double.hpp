// Numbers of about 104 bits, held as the unevaluated sum of two doubles or two vectors of doubles.
// They need strict IEEE arithmetic: the build turns off contraction and never uses fast-math.
#pragma once

#include <cmath>
#include <cstddef>

#define LINFAST_INLINE inline __attribute__((always_inline))
#define LINFAST_INLINE_LAMBDA __attribute__((always_inline))

namespace linfast {

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

// a * b + c with one rounding. Used only where kHasFma.
template <class T>
struct Fused {
  static LINFAST_INLINE T apply(T a, T b, T c) { return __builtin_fma(a, b, c); }
};

template <class T>
struct DoubleDouble {
  T hi, lo;

  DoubleDouble() = default;
  constexpr DoubleDouble(T high, T low = T{}) : hi(high), lo(low) {}

  // a + b, exactly.
  static LINFAST_INLINE DoubleDouble sum(T a, T b) {
    const T s = a + b, b_part = s - a;
    return {s, (a - (s - b_part)) + (b - b_part)};
  }

  // a + b, exactly if |a| >= |b|.
  static LINFAST_INLINE DoubleDouble ordered_sum(T a, T b) {
    const T s = a + b;
    return {s, b - (s - a)};
  }

  // a * b, exactly.
  static LINFAST_INLINE DoubleDouble product(T a, T b) {
    const T p = a * b;
    if constexpr (kHasFma) {
      return {p, Fused<T>::apply(a, b, -p)};
    } else {
      const T a1 = upper_half(a), a2 = a - a1, b1 = upper_half(b), b2 = b - b1;
      return {p, ((a1 * b1 - p) + a1 * b2 + a2 * b1) + a2 * b2};
    }
  }

  // The error is 2^-104 of the operands, not of the result: all that backward stability needs.
  friend LINFAST_INLINE DoubleDouble operator+(DoubleDouble a, DoubleDouble b) {
    const DoubleDouble s = sum(a.hi, b.hi);
    return ordered_sum(s.hi, s.lo + (a.lo + b.lo));
  }
  friend LINFAST_INLINE DoubleDouble operator-(DoubleDouble a) { return {-a.hi, -a.lo}; }
  friend LINFAST_INLINE DoubleDouble operator-(DoubleDouble a, DoubleDouble b) { return a + -b; }
  friend LINFAST_INLINE DoubleDouble operator*(DoubleDouble a, DoubleDouble b) {
    const DoubleDouble p = product(a.hi, b.hi);
    return ordered_sum(p.hi, p.lo + (a.hi * b.lo + a.lo * b.hi));
  }
  friend LINFAST_INLINE DoubleDouble operator/(DoubleDouble a, DoubleDouble b) {
    const T first = a.hi / b.hi;
    return ordered_sum(first, (a - b * first).hi / b.hi);
  }
  LINFAST_INLINE DoubleDouble& operator+=(DoubleDouble b) { return *this = *this + b; }
  LINFAST_INLINE DoubleDouble& operator-=(DoubleDouble b) { return *this = *this - b; }
  LINFAST_INLINE DoubleDouble& operator*=(DoubleDouble b) { return *this = *this * b; }
  LINFAST_INLINE DoubleDouble& operator/=(DoubleDouble b) { return *this = *this / b; }
  friend bool operator==(const DoubleDouble&, const DoubleDouble&) = default;

 private:
  static LINFAST_INLINE T upper_half(T a) {
    const T scaled = a * 134217729.0;  // 2^27 + 1
    return scaled - (scaled - a);
  }
};

using Extended = DoubleDouble<double>;

// Whether to compute in doubles or in pairs of them.
enum class Precision { plain, extended };

// For a > 0.
inline Extended sqrt(Extended a) {
  const double root = std::sqrt(a.hi);
  return Extended::ordered_sum(root, (a - Extended::product(root, root)).hi / (2 * root));
}

// y += a * x
void add_scaled(Extended a, const Extended* x, Extended* y, std::ptrdiff_t count);

Extended dot(const Extended* x, const Extended* y, std::ptrdiff_t count);

}  // namespace linfast
