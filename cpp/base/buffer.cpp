#include "base/buffer.hpp"

#include <cstdint>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace linfast {

void* allocate_aligned(Index bytes, std::unique_ptr<std::byte[]>& storage) {
  // Faulting in a large matrix 4 KB at a time costs more than filling it.
  constexpr Index kHugePage = Index{1} << 21;
  const bool huge = bytes >= kHugePage / 2;
  const Index alignment = huge ? kHugePage : kCacheLine;
  const Index length = round_up(bytes, alignment);
  storage.reset(new std::byte[static_cast<std::size_t>(length + alignment)]);
  const auto address = reinterpret_cast<std::uintptr_t>(storage.get());
  std::byte* start = storage.get() + (-address & static_cast<std::uintptr_t>(alignment - 1));
#if defined(__linux__)
  if (huge) madvise(start, static_cast<std::size_t>(length), MADV_HUGEPAGE);
#endif
  return start;
}

}  // namespace linfast
