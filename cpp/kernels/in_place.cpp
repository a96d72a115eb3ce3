#include "kernels/in_place.hpp"

#include "kernels/pack.hpp"

namespace linfast {
namespace {

constexpr Index kAhead = 8192;  // bytes to prefetch ahead, over all the streams

struct Form {
  const double *shift, *coefficients;
  double* out;
};

template <class T, int Count>
LINFAST_INLINE void add_columns(const std::byte* from, Index column_stride, Index rows, Form form) {
  Vec shift[Count], coefficient[Count];
  unroll<Count>([&](auto k) LINFAST_INLINE_LAMBDA {
    shift[k] = splat(form.shift[k]);
    coefficient[k] = splat(form.coefficients[k]);
  });
  for (Index i = 0; i < rows; i += kLanes, from += kLanes * sizeof(T)) {
    Vec total = load(form.out + i);
    unroll<Count>([&](auto k) LINFAST_INLINE_LAMBDA {
      __builtin_prefetch(from + k * column_stride + (Count > 1 ? kAhead / 8 : kAhead));
      total = multiply_add(load_as_double<T>(from + k * column_stride) - shift[k], coefficient[k],
                           total);
    });
    store(form.out + i, total);
  }
}

template <class T>
void add_by_columns(const Block& block, Index first_row, Index rows, Form form) {
  constexpr int kAtOnce = kRegisters / 4;
  for (Index j = 0; j < block.columns; j += kAtOnce) {
    unroll<kAtOnce>([&](auto k) LINFAST_INLINE_LAMBDA {
      if (std::min<Index>(block.columns - j, kAtOnce) != k + 1) return;
      add_columns<T, k + 1>(block.at(first_row, j), block.column_stride, rows,
                            {form.shift + j, form.coefficients + j, form.out});
    });
  }
}

template <class T>
void add_by_rows(const Block& block, Index first_row, Index rows, Form form) {
  const Index stride = block.row_stride, last = (block.columns - 1) / kLanes * kLanes;
  const Index ahead = round_up(kAhead, kLanes * stride),
              lines = divide_up(kLanes * std::min(stride, kCacheLine), kCacheLine);
  Bits inside{};  // the lanes of a row's last vector that belong to it
  for (int lane = 0; lane < kLanes; ++lane) inside[lane] = last + lane < block.columns ? -1 : 0;

  for (Index i = 0; i < rows; i += kLanes) {
    const std::byte* from = block.at(first_row + i, 0);
    Vec totals[kLanes] = {};
    for (Index j = 0; j < last; j += kLanes, from += kLanes * sizeof(T)) {
      const Vec shift = load(form.shift + j), coefficient = load(form.coefficients + j);
      unroll<kLanes>([&](auto k) LINFAST_INLINE_LAMBDA {
        __builtin_prefetch(from + k * stride + ahead);
        totals[k] =
            multiply_add(load_as_double<T>(from + k * stride) - shift, coefficient, totals[k]);
      });
    }
    for (Index line = 0; line < lines; ++line)
      __builtin_prefetch(from + line * std::max(stride, kCacheLine) + ahead);
    const Vec shift = load(form.shift + last), coefficient = load(form.coefficients + last);
    unroll<kLanes>([&](auto k) LINFAST_INLINE_LAMBDA {
      totals[k] = multiply_add(keep(inside, load_as_double<T>(from + k * stride) - shift),
                               coefficient, totals[k]);
    });
    store(form.out + i, load(form.out + i) + lane_sums<kLanes>(totals));
  }
}

template <class T>
void add_form(const Block& block, Index batch_rows, Index first_row, Index rows, Form form) {
  const bool by_columns = block.row_stride == sizeof(T);
  const Index readable = by_columns ? batch_rows : rows_readable_by_vectors(block, batch_rows);
  const Index whole = std::clamp<Index>(readable - first_row, 0, rows) / kLanes * kLanes;
  (by_columns ? add_by_columns<T> : add_by_rows<T>)(block, first_row, whole, form);
  for (Index i = whole; i < rows; ++i) {
    for (Index j = 0; j < block.columns; ++j) {
      T value;
      std::memcpy(&value, block.at(first_row + i, j), sizeof value);
      form.out[i] += (value - form.shift[j]) * form.coefficients[j];
    }
  }
}

}  // namespace

bool readable_in_place(const Block& block) {
  return (block.type == Type::float64 || block.type == Type::float32) && !block.byte_swapped &&
         !block.mask.data && (block.row_stride == block.item_size() || block.has_contiguous_rows());
}

void add_linear_form(const Block& block, Index batch_rows, Index first_row, Index rows,
                     const double* shift, const double* coefficients, double* out) {
  (block.type == Type::float64 ? add_form<double> : add_form<float>)(block, batch_rows, first_row,
                                                                     rows,
                                                                     {shift, coefficients, out});
}

}  // namespace linfast
