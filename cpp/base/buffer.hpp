// Owned memory that starts on a cache line.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <utility>

namespace linfast {

using Index = std::ptrdiff_t;

inline constexpr Index kCacheLine = 64;

constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return divide_up(a, b) * b; }

// A fixed number of trivially copyable values.
template <class T>
class Buffer {
 public:
  Buffer() = default;

  // The values are not initialised.
  explicit Buffer(Index size);

  static Buffer zeros(Index size) {
    Buffer buffer(size);
    buffer.clear();
    return buffer;
  }

  Buffer(const Buffer& other) : Buffer(other.size_) { std::copy_n(other.data_, size_, data_); }
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }

  void clear() { std::fill_n(data_, size_, T{}); }
  Index size() const { return size_; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T& operator[](Index i) { return data_[i]; }
  const T& operator[](Index i) const { return data_[i]; }

 private:
  void swap(Buffer& other) noexcept {
    std::swap(storage_, other.storage_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  std::unique_ptr<std::byte[]> storage_;
  T* data_ = nullptr;
  Index size_ = 0;
};

// Allocates `bytes` in `storage`, and returns their aligned start.
void* allocate_aligned(Index bytes, std::unique_ptr<std::byte[]>& storage);

template <class T>
Buffer<T>::Buffer(Index size) : size_(size) {
  if (size > 0) data_ = static_cast<T*>(allocate_aligned(size * Index{sizeof(T)}, storage_));
}

}  // namespace linfast
