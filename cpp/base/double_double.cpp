#include "base/double_double.hpp"

#include "base/simd.hpp"

namespace linfast {
namespace {

using Lanes = DoubleDouble<Vec>;

// Reads kLanes numbers, in an order that store_lanes undoes.
LINFAST_INLINE Lanes load_lanes(const Extended* from) {
  const Vec a = load(from), b = load(from + kLanes / 2);
  return {interleave<1, false>(a, b), interleave<1, true>(a, b)};
}

LINFAST_INLINE void store_lanes(Extended* to, Lanes v) {
  store(&to->hi, interleave<1, false>(v.hi, v.lo));
  store(&to[kLanes / 2].hi, interleave<1, true>(v.hi, v.lo));
}

}  // namespace

void add_scaled(Extended a, const Extended* x, Extended* y, std::ptrdiff_t count) {
  const Lanes factor{splat(a.hi), splat(a.lo)};
  std::ptrdiff_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    store_lanes(y + i, load_lanes(y + i) + factor * load_lanes(x + i));
  for (; i < count; ++i) y[i] += a * x[i];
}

Extended dot(const Extended* x, const Extended* y, std::ptrdiff_t count) {
  Extended total = 0.0;
  std::ptrdiff_t i = 0;
  if (count >= 2 * kLanes) {
    Lanes even{Vec{}}, odd{Vec{}};
    for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
      even += load_lanes(x + i) * load_lanes(y + i);
      odd += load_lanes(x + i + kLanes) * load_lanes(y + i + kLanes);
    }
    even += odd;
    for (int lane = 0; lane < kLanes; ++lane) total += Extended{even.hi[lane], even.lo[lane]};
  }
  for (; i < count; ++i) total += x[i] * y[i];
  return total;
}

}  // namespace linfast
