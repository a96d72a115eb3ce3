#include "runtime/parallel.hpp"

#include <atomic>
#include <chrono>
#include <exception>
#include <system_error>
#include <thread>

#if !defined(_WIN32)
#include <pthread.h>
#endif

namespace linfast {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kPollInterval = std::chrono::milliseconds(50);
// Long enough to stay awake between the chunks of a stream: waking a thread takes about as long.
constexpr auto kSpinTime = std::chrono::microseconds(200);

thread_local void (*interrupt_poll)() = nullptr;
thread_local Clock::time_point last_poll;

template <class Condition>
bool spin_until(Condition done) {
  for (const auto deadline = Clock::now() + kSpinTime; !done(); std::this_thread::yield())
    if (Clock::now() > deadline) return false;
  return true;
}

class Loop {
 public:
  Loop(Index count, int seats, detail::LoopBody body, void* context)
      : seats(seats), count_(count), body_(body), context_(context) {}

  void work(int seat) {
    Index item = 0;
    try {
      while ((item = next_++) < count_) {
        body_(context_, item, seat);
        check_interrupt();
      }
    } catch (...) {
      next_ = count_;
      const std::lock_guard lock(failure_mutex_);
      if (!failure_ || item < failed_item_) {
        failure_ = std::current_exception();
        failed_item_ = item;
      }
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  const int seats;
  int seated = 1;  // guarded by the pool's mutex
  std::atomic<int> helpers = 0;

 private:
  const Index count_;
  const detail::LoopBody body_;
  void* const context_;
  std::atomic<Index> next_ = 0;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  Index failed_item_ = 0;
};

class Pool {
 public:
  void run(Loop& loop) {
    {
      const std::lock_guard lock(mutex_);
      hire(loop.seats - 1);
      open_.push_back(&loop);
      has_work_ = true;
    }
    for (int seat = 1; seat < loop.seats; ++seat) posted_.notify_one();
    loop.work(0);

    std::unique_lock lock(mutex_);
    close(loop);
    lock.unlock();
    const auto alone = [&] { return loop.helpers == 0; };
    if (!spin_until(alone)) {
      lock.lock();
      left_.wait(lock, alone);
    }
  }

 private:
  void hire(int wanted) {
    try {
      for (; workers_ < wanted; ++workers_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The system gives no more threads. Fewer of them reach the same result.
    }
  }

  void close(Loop& loop) {
    std::erase(open_, &loop);
    has_work_ = !open_.empty();
  }

  void serve() {
    const auto has_work = [this] { return has_work_.load(); };
    while (true) {
      const bool seen = spin_until(has_work);
      std::unique_lock lock(mutex_, std::defer_lock);
      if (!spin_until([&] { return lock.try_lock(); })) lock.lock();
      if (seen && open_.empty()) continue;
      posted_.wait(lock, has_work);

      Loop& loop = *open_.front();
      const int seat = loop.seated++;
      ++loop.helpers;
      if (loop.seated == loop.seats) close(loop);
      lock.unlock();
      loop.work(seat);
      lock.lock();
      close(loop);
      --loop.helpers;  // the caller may now destroy the loop
      left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_, left_;
  std::vector<Loop*> open_;
  std::atomic<bool> has_work_ = false;
  int workers_ = 0;
};

// Never destroyed: its threads are detached. A forked child has none of them, and may inherit the
// mutex locked, so it abandons the pool for a new one.
Pool* pool = [] {
#if !defined(_WIN32)
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif
  return new Pool;
}();

}  // namespace

InterruptScope::InterruptScope(void (*poll)()) : outer_(std::exchange(interrupt_poll, poll)) {
  last_poll = {};
}

InterruptScope::~InterruptScope() { interrupt_poll = outer_; }

void check_interrupt() {
  if (!interrupt_poll) return;
  const auto now = Clock::now();
  if (last_poll == Clock::time_point{}) last_poll = now;
  if (now - last_poll < kPollInterval) return;
  last_poll = now;
  interrupt_poll();
}

void detail::run_loop(Index count, int threads, LoopBody body, void* context) {
  if (threads <= 1 || count <= 1) {
    for (Index item = 0; item < count; ++item) {
      body(context, item, 0);
      if (count > 1) check_interrupt();
    }
    return;
  }
  Loop loop(count, static_cast<int>(std::min<Index>(threads, count)), body, context);
  pool->run(loop);
  loop.rethrow();
}

}  // namespace linfast
