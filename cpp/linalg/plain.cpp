#include "linalg/plain.hpp"

#include <Eigen/Cholesky>
#include <Eigen/LU>

#include "linalg/eigenvalue.hpp"
#include "runtime/parallel.hpp"

namespace linfast {
namespace {

using Matrix = Eigen::Map<Eigen::MatrixXd>;
using ConstMatrix = Eigen::Map<const Eigen::MatrixXd>;

// Large matrices are worked on in blocks of this side, whatever the number of threads.
constexpr Index kBlock = 192;

template <class Body>
void for_blocks(Index from, Index to, int threads, Body body) {
  parallel_for(divide_up(to - from, kBlock), threads, [&](Index block, int) {
    const Index start = from + block * kBlock;
    body(start, std::min(kBlock, to - start));
  });
}

// Writes the lower triangle of the scaled matrix, and returns the scales.
std::vector<double> scale_into(const Symmetric& gram, Matrix scaled, int threads) {
  const Index size = scaled.rows();
  std::vector<double> scale(size);
  for (Index i = 0; i < size; ++i)
    scale[i] = gram.at(i, i).hi > 0 ? 1 / std::sqrt(gram.at(i, i).hi) : 0;
  for_blocks(0, size, threads, [&](Index start, Index count) {
    for (Index i = start; i < start + count; ++i) {
      for (Index j = start; j < i; ++j) scaled(j, i) = 0;
      for (Index j = i; j < size; ++j) scaled(j, i) = gram.row(i)[j].hi * scale[i] * scale[j];
      if (scale[i] == 0) scaled(i, i) = 1;
    }
  });
  return scale;
}

bool factorise(Matrix a, int threads) {
  const Index size = a.rows();
  for (Index k = 0; k < size; k += kBlock) {
    const Index width = std::min(kBlock, size - k), below = k + width;
    Eigen::Ref<Eigen::MatrixXd> corner = a.block(k, k, width, width);
    if (Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>>(corner).info() != Eigen::Success) return false;
    for_blocks(below, size, threads, [&](Index row, Index rows) {
      corner.transpose().triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(
          a.block(row, k, rows, width));
    });
    for_blocks(below, size, threads, [&](Index j, Index columns) {
      a.block(j, j, size - j, columns).noalias() -=
          a.block(j, k, size - j, width) * a.block(j, k, columns, width).transpose();
    });
  }
  return true;
}

Eigen::MatrixXd rounded(const Symmetric& a) {
  Eigen::MatrixXd full(a.size(), a.size());
  for (Index i = 0; i < a.size(); ++i)
    for (Index j = i; j < a.size(); ++j) full(i, j) = full(j, i) = a.row(i)[j].hi;
  return full;
}

}  // namespace

PlainCholesky::PlainCholesky(const Symmetric& gram, Index size, int threads)
    : size_(size), factor_(size * size) {
  const Matrix factor(factor_.data(), size, size);
  scale_ = scale_into(gram, factor, threads);
  if (!factorise(factor, threads)) return;
  const double largest_of_inverse =
      largest_eigenvalue(size, 4, [this](double* x) { solve_scaled(x); });
  if (std::isfinite(largest_of_inverse))
    smallest_eigenvalue_ = 1 / std::max(1.0, largest_of_inverse);
}

void PlainCholesky::solve_scaled(double* b) const {
  const ConstMatrix factor(factor_.data(), size_, size_);
  Eigen::VectorXd x = Eigen::Map<Eigen::VectorXd>(b, size_);  // aligned, so the bits repeat
  factor.triangularView<Eigen::Lower>().solveInPlace(x);
  factor.transpose().triangularView<Eigen::Upper>().solveInPlace(x);
  std::copy_n(x.data(), size_, b);
}

void PlainCholesky::solve(double* b) const {
  for (Index i = 0; i < size_; ++i) b[i] *= scale_[i];
  solve_scaled(b);
  for (Index i = 0; i < size_; ++i) b[i] *= scale_[i];
}

// The lower part of a block of columns of the inverse depends only on the factor's trailing corner.
Symmetric PlainCholesky::inverse(int threads) const {
  const ConstMatrix factor(factor_.data(), size_, size_);
  Symmetric result(size_);
  for_blocks(0, size_, threads, [&](Index start, Index count) {
    const Index rest = size_ - start;
    const auto corner = factor.bottomRightCorner(rest, rest);
    Eigen::MatrixXd columns = Eigen::MatrixXd::Identity(rest, count);
    corner.triangularView<Eigen::Lower>().solveInPlace(columns);
    corner.transpose().triangularView<Eigen::Upper>().solveInPlace(columns);
    for (Index i = start; i < start + count; ++i)
      for (Index j = i; j < size_; ++j)
        result.row(i)[j] = columns(j - start, i - start) * scale_[i] * scale_[j];
  });
  return result;
}

std::function<void(double*)> plain_lu(const Symmetric& gram, Index size) {
  Eigen::MatrixXd scaled(size, size);
  const std::vector<double> scales = scale_into(gram, Matrix(scaled.data(), size, size), 1);
  for (Index j = 0; j < size; ++j)
    for (Index i = 0; i < j; ++i) scaled(i, j) = scaled(j, i);
  const Eigen::VectorXd scale = Eigen::Map<const Eigen::VectorXd>(scales.data(), size);
  return [scale, lu = Eigen::PartialPivLU<Eigen::MatrixXd>(scaled)](double* b) {
    Eigen::Map<Eigen::VectorXd> right(b, scale.size());
    const Eigen::VectorXd x = lu.solve(Eigen::VectorXd(right.cwiseProduct(scale)));
    right = x.cwiseProduct(scale);
  };
}

Symmetric plain_sandwich(const Symmetric& bread, const Symmetric& meat, int threads) {
  const Index size = bread.size();
  const Eigen::MatrixXd outer = rounded(bread), inner = rounded(meat);
  Symmetric result(size);
  for_blocks(0, size, threads, [&](Index start, Index count) {
    const Eigen::MatrixXd half = inner * outer.middleCols(start, count),
                          columns = outer.bottomRows(size - start) * half;
    for (Index i = start; i < start + count; ++i)
      for (Index j = i; j < size; ++j) result.row(i)[j] = columns(j - start, i - start);
  });
  return result;
}

}  // namespace linfast
