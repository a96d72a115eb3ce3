// The widest vector of doubles that this build's instruction set has.
// Its size differs between builds, so no header that the bindings include may include this one.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "base/double_double.hpp"

namespace linfast {

#if defined(__AVX512F__)
inline constexpr int kLanes = 8;
inline constexpr int kRegisters = 32;
#elif defined(__AVX2__)
inline constexpr int kLanes = 4;
inline constexpr int kRegisters = 16;
#elif defined(__aarch64__)
inline constexpr int kLanes = 2;
inline constexpr int kRegisters = 32;
#else
inline constexpr int kLanes = 2;
inline constexpr int kRegisters = 16;
#endif

using Vec = double __attribute__((vector_size(kLanes * sizeof(double))));
using Bits = std::int64_t __attribute__((vector_size(kLanes * sizeof(double))));

// Calls f(0), ..., f(N - 1) with compile-time indices, so that arrays of vectors stay in registers.
template <int N, class F>
LINFAST_INLINE void unroll(F&& f) {
  [&]<int... I>(std::integer_sequence<int, I...>) LINFAST_INLINE_LAMBDA {
    (f(std::integral_constant<int, I>{}), ...);
  }(std::make_integer_sequence<int, N>{});
}

LINFAST_INLINE Vec splat(double x) { return x - Vec{}; }

LINFAST_INLINE Vec load(const void* from) {
  Vec v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

LINFAST_INLINE void store(double* to, Vec v) { std::memcpy(to, &v, sizeof v); }

// Reads kLanes floats or doubles, at any alignment.
template <class T>
LINFAST_INLINE Vec load_as_double(const void* from) {
  if constexpr (sizeof(T) == sizeof(double)) {
    return load(from);
  } else {
#if defined(__AVX512F__)  // GCC splits the generic conversion into halves
    return _mm512_maskz_cvtps_pd(0xff, _mm256_loadu_ps(static_cast<const float*>(from)));
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(_mm_loadu_ps(static_cast<const float*>(from)));
#else
    float pair[2];
    std::memcpy(pair, from, sizeof pair);
    return Vec{pair[0], pair[1]};
#endif
  }
}

// a * b + c, with one rounding where kHasFma.
LINFAST_INLINE Vec multiply_add(Vec a, Vec b, Vec c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

LINFAST_INLINE Vec square_root(Vec v) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_pd(0xff, v);
#elif defined(__AVX2__)
  return _mm256_sqrt_pd(v);
#else
  return Vec{std::sqrt(v[0]), std::sqrt(v[1])};
#endif
}

template <>
struct Fused<Vec> {
  static LINFAST_INLINE Vec apply(Vec a, Vec b, Vec c) { return multiply_add(a, b, c); }
};

LINFAST_INLINE Bits bits(Vec v) { return reinterpret_cast<Bits>(v); }
LINFAST_INLINE Vec from_bits(Bits b) { return reinterpret_cast<Vec>(b); }

// v in the lanes where a comparison came out true, else zero.
template <class Comparison>
LINFAST_INLINE Vec keep(Comparison where, Vec v) {
  return from_bits(reinterpret_cast<Bits>(where) & bits(v));
}

// Zero in the lanes that are finite, and not zero elsewhere.
LINFAST_INLINE Bits non_finite(Vec v) { return bits(v - v); }

// A bit for each lane that is not zero.
LINFAST_INLINE unsigned lane_mask(Bits b) {
#if defined(__AVX512F__)
  return _mm512_test_epi64_mask(reinterpret_cast<__m512i>(b), reinterpret_cast<__m512i>(b));
#elif defined(__AVX2__)
  return _mm256_movemask_pd(reinterpret_cast<__m256d>(b != 0));
#else
  unsigned mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) mask |= unsigned{b[lane] != 0} << lane;
  return mask;
#endif
}

LINFAST_INLINE bool any(Bits b) { return lane_mask(b) != 0; }

// One butterfly stage: of each pair of `Span`-lane runs, takes the first (or second) from a and b.
template <int Span, bool Second>
LINFAST_INLINE Vec interleave(Vec a, Vec b) {
  return [&]<int... I>(std::integer_sequence<int, I...>) LINFAST_INLINE_LAMBDA {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, (I + (I & Span ? kLanes - Span : 0) + Second * Span)...);
#else
    return __builtin_shuffle(a, b, Bits{(I + (I & Span ? kLanes - Span : 0) + Second * Span)...});
#endif
  }(std::make_integer_sequence<int, kLanes>{});
}

template <int Span = kLanes / 2>
LINFAST_INLINE void transpose(Vec (&v)[kLanes]) {
  unroll<kLanes>([&](auto i) LINFAST_INLINE_LAMBDA {
    if constexpr ((i & Span) == 0) {
      const Vec first = interleave<Span, false>(v[i], v[i + Span]);
      v[i + Span] = interleave<Span, true>(v[i], v[i + Span]);
      v[i] = first;
    }
  });
  if constexpr (Span > 1) transpose<Span / 2>(v);
}

// Lane i holds the sum of the lanes of v[i] for i < Count, and zero beyond.
template <int Count, int Span = kLanes / 2>
LINFAST_INLINE Vec lane_sums(const Vec* v) {
  if constexpr (Count <= 0) {
    return Vec{};
  } else if constexpr (Span == 0) {
    return v[0];
  } else {
    const Vec a = lane_sums<(Count < Span ? Count : Span), Span / 2>(v);
    const Vec b = lane_sums<Count - Span, Span / 2>(v + Span);
    return interleave<Span, false>(a, b) + interleave<Span, true>(a, b);
  }
}

LINFAST_INLINE double sum(Vec v) { return lane_sums<1>(&v)[0]; }

}  // namespace linfast
