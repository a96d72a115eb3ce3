// Measures the machine's read bandwidth (bytes a second) and FMA peak (flops a second).
// Usage: limits THREADS
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "base/buffer.hpp"
#include "base/simd.hpp"

using namespace linfast;

namespace {

volatile double sink;

// The shortest of several times that all the threads take to run work(thread).
template <class Work>
double best_seconds(int threads, Work work) {
  double best = 1e9;
  for (int repeat = 0; repeat < 12; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> running;
    for (int thread = 1; thread < threads; ++thread) running.emplace_back(work, thread);
    work(0);
    for (std::thread& thread : running) thread.join();
    best = std::min(
        best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

template <int Streams>
double bandwidth(const Buffer<double>& data, int threads) {
  const Index length = data.size() / threads / Streams / kLanes * kLanes;
  const double seconds = best_seconds(threads, [&](int thread) {
    const double* start = data.data() + thread * Streams * length;
    Vec total[Streams] = {};
    for (Index i = 0; i < length; i += kLanes)
      unroll<Streams>([&](auto s)
                          LINFAST_INLINE_LAMBDA { total[s] += load(start + s * length + i); });
    for (const Vec& part : total) sink = sum(part);
  });
  return static_cast<double>(length * Streams * threads) * sizeof(double) / seconds;
}

double peak(int threads) {
  constexpr int kChains = kRegisters - 4;
  constexpr Index kSteps = 1 << 22;
  const double seconds = best_seconds(threads, [&](int thread) {
    const Vec a = splat(0.5 + 1e-9 * thread), b = splat(0.25 + 1e-9 * threads);
    Vec chains[kChains];
    unroll<kChains>([&](auto c) LINFAST_INLINE_LAMBDA { chains[c] = splat(c); });
    for (Index step = 0; step < kSteps; ++step)
      unroll<kChains>([&](auto c)
                          LINFAST_INLINE_LAMBDA { chains[c] = multiply_add(a, chains[c], b); });
    unroll<kChains>([&](auto c) LINFAST_INLINE_LAMBDA { sink = sum(chains[c]); });
  });
  return 2.0 * kLanes * kChains * kSteps * threads / seconds;
}

}  // namespace

int main(int, char** arguments) {
  const int threads = std::atoi(arguments[1]);
  const auto data = Buffer<double>::zeros(Index{100'000'000});
  const double fastest = std::max(
      {bandwidth<1>(data, threads), bandwidth<2>(data, threads), bandwidth<4>(data, threads)});
  std::printf("%g %g\n", fastest, peak(threads));
}
