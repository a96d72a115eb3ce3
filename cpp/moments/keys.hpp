#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"

namespace linfast {

// Numbers 64-bit keys 0, 1, 2, ... in the order in which they first appear.
class KeyIndex {
 public:
  // Writes the number of each key, or -1 where `hidden` (which may be null) is true.
  void number(const std::int64_t* keys, const bool* hidden, Index count, std::int32_t* out);

  const std::vector<std::int64_t>& keys() const { return keys_; }

 private:
  struct Slot {
    std::int64_t key = 0;
    std::int32_t number = -1;
  };

  std::int32_t add(std::int64_t key);
  std::size_t home(std::int64_t key) const;
  Slot& find(std::int64_t key);
  std::int32_t number_large(std::int64_t key);

  std::vector<std::int64_t> keys_;
  std::vector<std::int32_t> small_;                  // indexed by the key
  std::vector<Slot> slots_ = std::vector<Slot>(16);  // for other keys, by open addressing
  std::size_t filled_ = 0;
};

}  // namespace linfast
