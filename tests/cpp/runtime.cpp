#include <atomic>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>

#include "check.hpp"
#include "runtime/parallel.hpp"
#include "runtime/resources.hpp"

namespace linfast::test {

TEST(results_are_consumed_in_order_while_several_threads_share_the_pool) {
  std::vector<std::vector<Index>> orders(3);
  std::vector<std::thread> callers;
  for (std::vector<Index>& order : orders)
    callers.emplace_back([&] {
      ordered_reduce(
          2000, 4, [](Index item, int) { return item; },
          [&](Index item) { order.push_back(item); });
    });
  for (std::thread& caller : callers) caller.join();
  std::vector<Index> expected(2000);
  std::iota(expected.begin(), expected.end(), 0);
  for (const std::vector<Index>& order : orders) CHECK(order == expected);
}

TEST(the_earliest_failure_is_the_one_reported) {
  for (int repeat = 0; repeat < 50; ++repeat) {
    Index reported = -1;
    try {
      ordered_reduce(
          500, 4, [](Index item, int) { return item < 100 ? item : throw item; }, [](Index) {});
    } catch (Index item) {
      reported = item;
    }
    CHECK(reported == 100);
  }
}

TEST(an_interrupt_stops_an_endless_loop) {
  const InterruptScope scope([] { throw std::runtime_error("stop"); });
  for (const int threads : {1, 3})
    CHECK(throws<std::runtime_error>([&] {
      ordered_reduce(Index{1} << 60, threads, [](Index item, int) { return item; }, [](Index) {});
    }));
}

TEST(container_limits_are_the_tightest_on_the_way_to_the_root) {
  namespace fs = std::filesystem;
  const fs::path root =
      fs::temp_directory_path() / ("linfast-" + std::to_string(std::random_device()()));
  const auto write = [&](const char* name, const char* text) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  write("second", "0::/a/b\n");
  write("a/b/cpu.max", "max 100000\n");
  write("a/cpu.max", "250000 100000\n");
  write("a/b/memory.max", "4096\n");
  write("first", "4:memory:/\n2:cpu,cpuacct:/unseen\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  const auto read = [&](const char* name) {
    return read_container_limits((root / name).string(), root.string());
  };
  const ContainerLimits second = read("second"), first = read("first"), none = read("none");
  fs::remove_all(root);
  CHECK(second.cpus == 2.5 && second.bytes == 4096);
  CHECK(first.cpus == 3 && first.bytes > 1e300 && none.cpus > 1e300);
}

}  // namespace linfast::test
