#include "moments/keys.hpp"

#include <bit>
#include <limits>
#include <stdexcept>

#include "runtime/parallel.hpp"

namespace linfast {

std::int32_t KeyIndex::add(std::int64_t key) {
  if (keys_.size() == std::numeric_limits<std::int32_t>::max())
    throw std::length_error("There are more than 2^31 distinct labels");
  keys_.push_back(key);
  return static_cast<std::int32_t>(keys_.size() - 1);
}

std::size_t KeyIndex::home(std::int64_t key) const {
  std::uint64_t mixed = static_cast<std::uint64_t>(key) * 0x9e3779b97f4a7c15u;
  mixed = (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15u;
  return mixed >> (64 - std::countr_zero(slots_.size()));
}

KeyIndex::Slot& KeyIndex::find(std::int64_t key) {
  std::size_t at = home(key);
  while (slots_[at].number >= 0 && slots_[at].key != key) at = (at + 1) & (slots_.size() - 1);
  return slots_[at];
}

std::int32_t KeyIndex::number_large(std::int64_t key) {
  if (const Slot& slot = find(key); slot.number >= 0) return slot.number;
  if (++filled_ > slots_.size() * 3 / 8) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size())))
      if (slot.number >= 0) find(slot.key) = slot;
  }
  return (find(key) = {key, add(key)}).number;
}

void KeyIndex::number(const std::int64_t* keys, const bool* hidden, Index count,
                      std::int32_t* out) {
  constexpr std::uint64_t kSmall = 1 << 21;
  constexpr Index kAhead = 16;
  for (Index i = 0; i < count; ++i) {
    const auto key = static_cast<std::uint64_t>(keys[i]);
    if (hidden && hidden[i]) {
      out[i] = -1;
    } else if (key < kSmall) {
      if (key >= small_.size()) small_.resize(std::bit_ceil(key + 1), -1);
      if (small_[key] < 0) small_[key] = add(keys[i]);
      out[i] = small_[key];
    } else {
      if (i + kAhead < count) __builtin_prefetch(&slots_[home(keys[i + kAhead])]);
      out[i] = number_large(keys[i]);
    }
    if (i % (1 << 20) == 0) check_interrupt();
  }
}

}  // namespace linfast
