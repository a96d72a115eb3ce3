#include "runtime/resources.hpp"

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <thread>
#include <utility>

#if defined(_WIN32)
#define NOMINMAX
#include <windows.h>
#else
#include <sched.h>
#include <unistd.h>
#endif

namespace linfast {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

std::atomic<int> thread_limit = 0;
thread_local int own_limit = 0;

// The positive number in the given field of a file. "max", -1 and a missing file mean no limit.
double read_limit(const std::string& path, int field = 0) {
  std::ifstream file(path);
  std::string word;
  for (int i = 0; i <= field; ++i) file >> word;
  const double value = std::atof(word.c_str());
  return value > 0 ? value : kUnlimited;
}

const ContainerLimits container = read_container_limits("/proc/self/cgroup", "/sys/fs/cgroup");

double physical_memory() {
#if defined(_WIN32)
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  return static_cast<double>(status.ullTotalPhys);
#else
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
#endif
}

const double usable_memory = std::min(physical_memory(), container.bytes);

int allowed_cpus() {
#if defined(__linux__)
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
#endif
  return static_cast<int>(std::max(1u, std::thread::hardware_concurrency()));
}

// The positive number that the variable starts with, else zero.
int threads_from(const char* variable) {
  const char* text = std::getenv(variable);
  return text ? static_cast<int>(std::clamp<long>(std::strtol(text, nullptr, 10), 0, kMaxThreads))
              : 0;
}

}  // namespace

ContainerLimits read_container_limits(const std::string& membership, const std::string& root) {
  ContainerLimits limits{kUnlimited, kUnlimited};
  const auto limit_cpus = [&](double quota, double period) {
    if (period != kUnlimited) limits.cpus = std::min(limits.cpus, quota / period);
  };
  std::ifstream groups(membership);
  for (std::string line; std::getline(groups, line);) {  // id:controllers:path
    const auto first = line.find(':'), second = line.find(':', first + 1);
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && controllers != "memory" && controllers.find("cpu") == line.npos)
      continue;
    for (std::string path = line.substr(second + 1);; path.erase(path.rfind('/'))) {
      const std::string group = root + "/" + controllers + path + "/";
      limit_cpus(read_limit(group + "cpu.max"), read_limit(group + "cpu.max", 1));
      limit_cpus(read_limit(group + "cpu.cfs_quota_us"), read_limit(group + "cpu.cfs_period_us"));
      limits.bytes = std::min({limits.bytes, read_limit(group + "memory.max"),
                               read_limit(group + "memory.limit_in_bytes")});
      if (path.find('/') == path.npos) break;
    }
  }
  return limits;
}

int default_threads() {
  if (own_limit) return own_limit;
  if (const int limit = thread_limit) return limit;
  if (const int chosen = threads_from("LINFAST_THREADS")) return chosen;
  const int available =
      static_cast<int>(std::min<double>(allowed_cpus(), std::ceil(container.cpus)));
  const int openmp = threads_from("OMP_NUM_THREADS");
  return openmp ? std::min(openmp, available) : available;
}

void limit_threads(int threads) { thread_limit = std::clamp(threads, 0, kMaxThreads); }

int limit_this_thread(int threads) {
  return std::exchange(own_limit, std::clamp(threads, 0, kMaxThreads));
}

void require_memory(double bytes, const std::string& purpose) {
  if (bytes <= usable_memory) return;
  char amounts[128];
  std::snprintf(amounts, sizeof amounts, " would need %.1f GB of memory, and there are %.1f GB",
                bytes / 1e9, usable_memory / 1e9);
  throw std::length_error(purpose + amounts);
}

}  // namespace linfast
