// How much of the machine this process may use.
#pragma once

#include <string>

#include "base/buffer.hpp"

namespace linfast {

inline constexpr int kMaxThreads = 1024;

// The limit from limit_this_thread or limit_threads if there is one, else LINFAST_THREADS, else the
// least of OMP_NUM_THREADS, the CPU affinity and the container's CPU quota.
// Reads the environment, so no other thread may be changing it.
int default_threads();

// Zero lifts the limit.
void limit_threads(int threads);

// The same for work that the calling thread starts. Returns the limit that it had.
int limit_this_thread(int threads);

// Throws std::length_error, with a message that starts with `purpose`, if `bytes` is more than the
// machine or the container has.
void require_memory(double bytes, const std::string& purpose);

struct ContainerLimits {
  double cpus, bytes;  // infinite where there is no limit
};

// The tightest limits on the control groups (version 1 or 2) listed in the file `membership`, and
// on their ancestors, as mounted under `root`.
ContainerLimits read_container_limits(const std::string& membership, const std::string& root);

}  // namespace linfast
