// The least that any method must do: read the data once, and do its multiplications.
// machine.py builds this for the CPU at hand, and times it.
#include <thread>
#include <vector>

#include "base/buffer.hpp"
#include "base/simd.hpp"

using namespace linfast;

namespace {

volatile double sink;

template <class Work>
void on_threads(int threads, Work work) {
  std::vector<std::thread> running;
  for (int thread = 1; thread < threads; ++thread) running.emplace_back(work, thread);
  work(0);
  for (std::thread& thread : running) thread.join();
}

}  // namespace

extern "C" void read_all(const double* data, Index size, int threads, bool prefetch) {
  constexpr int kStreams = 2;
  const Index length = size / threads / kStreams / 8 * 8;
  on_threads(threads, [&](int thread) {
    const double* start = data + thread * kStreams * length;
    Vec total[kStreams][8 / kLanes] = {};
    for (Index i = 0; i < length; i += 8) {
      unroll<kStreams>([&](auto s) LINFAST_INLINE_LAMBDA {
        const double* line = start + s * length + i;
        if (prefetch) __builtin_prefetch(line + 512);
        unroll<8 / kLanes>([&](auto k)
                               LINFAST_INLINE_LAMBDA { total[s][k] += load(line + k * kLanes); });
      });
    }
    for (const auto& stream : total)
      for (const Vec& part : stream) sink = sum(part);
  });
}

// Returns the number of flops that it did.
extern "C" double multiply(int threads) {
  constexpr int kChains = kRegisters - 4;
  constexpr Index kSteps = 1 << 22;
  on_threads(threads, [&](int thread) {
    const Vec a = splat(0.5 + 1e-9 * thread), b = splat(0.25 + 1e-9 * threads);
    Vec chains[kChains];
    unroll<kChains>([&](auto c) LINFAST_INLINE_LAMBDA { chains[c] = splat(c); });
    for (Index step = 0; step < kSteps; ++step)
      unroll<kChains>([&](auto c)
                          LINFAST_INLINE_LAMBDA { chains[c] = multiply_add(a, chains[c], b); });
    unroll<kChains>([&](auto c) LINFAST_INLINE_LAMBDA { sink = sum(chains[c]); });
  });
  return 2.0 * kLanes * kChains * kSteps * threads;
}
