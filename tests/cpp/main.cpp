#include <cstdio>

#include "check.hpp"

namespace {

auto& cases() {
  static std::vector<std::pair<const char*, void (*)()>> all;
  return all;
}

}  // namespace

bool linfast::test::enrol(const char* name, void (*body)()) {
  cases().emplace_back(name, body);
  return true;
}

int main() {
  int failed = 0;
  for (const auto& [name, body] : cases()) {
    try {
      body();
    } catch (const std::exception& error) {
      std::printf("%s: %s\n", name, error.what());
      ++failed;
    }
  }
  std::printf("%d passed, %d failed\n", static_cast<int>(cases().size()) - failed, failed);
  return failed != 0;
}
