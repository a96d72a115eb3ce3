// Parallel loops on one process-wide thread pool that survives fork.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "base/buffer.hpp"

namespace linfast {

// While it lives, this thread's loops call `poll` now and then. It cancels the work by throwing.
class InterruptScope {
 public:
  explicit InterruptScope(void (*poll)());
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  void (*outer_)();
};

// For long serial loops. Parallel loops call it between items.
void check_interrupt();

namespace detail {
using LoopBody = void (*)(void* context, Index item, int seat);
void run_loop(Index count, int threads, LoopBody body, void* context);
}  // namespace detail

// Calls body(item, seat) for each item in [0, count), starting them in order, on up to `threads`
// threads, the caller's included. No two calls at once share a seat, and seat < threads.
// Any thread may call it at any time. An exception stops the loop and is rethrown here.
template <class Body>
void parallel_for(Index count, int threads, Body body) {
  detail::run_loop(
      count, threads,
      [](void* context, Index item, int seat) { (*static_cast<Body*>(context))(item, seat); },
      &body);
}

// Runs produce(item, seat) in parallel, and consume(result) one at a time in the order of the
// items, so that the outcome does not depend on the number of threads. At most 2 * threads
// results wait. Of several exceptions, the one from the earliest item is rethrown.
template <class Produce, class Consume>
void ordered_reduce(Index count, int threads, Produce produce, Consume consume) {
  if (threads == 1 || count == 1)
    return parallel_for(count, 1, [&](Index item, int seat) { consume(produce(item, seat)); });

  const Index window = 2 * Index{threads};
  std::vector<std::optional<decltype(produce(0, 0))>> waiting(window);
  std::mutex mutex;
  std::condition_variable advanced;
  Index next = 0;
  bool draining = false, failed = false;

  parallel_for(count, threads, [&](Index item, int seat) {
    std::unique_lock lock(mutex);
    advanced.wait(lock, [&] { return item < next + window || failed; });
    if (item >= next + window) return;
    try {
      lock.unlock();
      auto result = produce(item, seat);
      lock.lock();
      waiting[item % window] = std::move(result);
      if (draining) return;
      for (draining = true; waiting[next % window]; advanced.notify_all()) {
        auto& slot = waiting[next % window];
        lock.unlock();
        consume(std::move(*slot));
        lock.lock();
        slot.reset();
        ++next;
      }
      draining = false;
    } catch (...) {
      if (!lock) lock.lock();
      failed = true;
      advanced.notify_all();
      throw;
    }
  });
}

}  // namespace linfast
