// The upper triangle of a square matrix, packed by rows.
#pragma once

#include <span>

#include "base/buffer.hpp"

namespace linfast {

template <class T>
class Triangle {
 public:
  Triangle() = default;

  // All zero.
  explicit Triangle(Index size) : size_(size), values_(Buffer<T>::zeros(offset(size) + size)) {}

  Index size() const { return size_; }

  // row(i)[j] is the entry (i, j), for j >= i.
  T* row(Index i) { return values_.data() + offset(i); }
  const T* row(Index i) const { return values_.data() + offset(i); }

  // The entry of the symmetric matrix, with the indices in any order.
  T& at(Index i, Index j) { return i <= j ? row(i)[j] : row(j)[i]; }
  const T& at(Index i, Index j) const { return i <= j ? row(i)[j] : row(j)[i]; }

  // All the rows, one after another.
  std::span<T> packed() { return {values_.data(), values_.data() + offset(size_) + size_}; }
  std::span<const T> packed() const {
    return {values_.data(), values_.data() + offset(size_) + size_};
  }

  // Removes the last row and column.
  void drop_last() {
    T* to = values_.data();
    for (Index i = 0; i + 1 < size_; ++i) {
      std::memmove(to, row(i) + i, (size_ - 1 - i) * sizeof(T));
      to += size_ - 1 - i;
    }
    --size_;
  }

 private:
  Index offset(Index i) const { return i * size_ - i * (i + 1) / 2; }

  Index size_ = 0;
  Buffer<T> values_;
};

}  // namespace linfast
