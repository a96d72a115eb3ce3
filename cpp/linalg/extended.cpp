#include "linalg/extended.hpp"

#include "base/simd.hpp"
#include "runtime/parallel.hpp"

namespace linfast {
namespace {

// Rows of the factor that are applied together, while the row that they update is in the cache.
constexpr Index kPanel = 16;

// Follows how much noise the kept columns bring to the explanation of a later one. This needs only
// the size of the coefficients, so it runs on a rounded and scaled copy of the factor.
class NoiseModel {
 public:
  NoiseModel(const Symmetric& gram, const std::vector<double>& noise)
      : noise_(noise),
        scale_(noise.size()),
        weights_(noise.size()),
        columns_(Buffer<double>(std::ssize(noise) * (std::ssize(noise) + 1) / 2)) {
    for (Index j = 0; j < std::ssize(noise); ++j)
      scale_[j] = 1 / std::sqrt(std::max(gram.at(j, j).hi, 0x1p-1000));
  }

  // Called for each j in turn, when the factor's rows above j are final.
  double noise_in_residual(const Symmetric& factor, Index j) {
    double* column = columns_.data() + j * (j + 1) / 2;
    for (Index k = 0; k < j; ++k) weights_[k] = column[k] = factor.row(k)[j].hi * scale_[j];
    double* __restrict weights = weights_.data();
    double brought = 0;
    for (Index k = j - 1; k >= 0; --k) {
      const double pivot = factor.row(k)[k].hi * scale_[k];
      if (pivot == 0 || weights[k] == 0) continue;
      const double c = weights[k] / pivot;
      const double* earlier = columns_.data() + k * (k + 1) / 2;
      for (Index i = 0; i < k; ++i) weights[i] -= c * earlier[i];
      brought += c * c * (noise_[k] * scale_[k] * scale_[k]);
    }
    return noise_[j] + brought / scale_[j] / scale_[j];
  }

 private:
  const std::vector<double>& noise_;
  std::vector<double> scale_, weights_;
  Buffer<double> columns_;  // the upper triangle, by columns
};

}  // namespace

ExtendedCholesky::ExtendedCholesky(const Symmetric& gram, const std::vector<double>& noise,
                                   Index max_rank, int threads)
    : factor_(std::ssize(noise)), reciprocal_(noise.size(), 0.0) {
  const Index size = factor_.size();
  for (Index i = 0; i < size; ++i)
    std::copy(gram.row(i) + i, gram.row(i) + size, factor_.row(i) + i);

  const auto eliminate = [&](Index first, Index last, Index j) {
    for (Index k = first; k < last; ++k)
      if (factor_.row(k)[j].hi != 0)
        add_scaled(-factor_.row(k)[j], factor_.row(k) + j, factor_.row(j) + j, size - j);
  };
  NoiseModel model(gram, noise);
  Index rank = 0;
  for (Index first = 0; first < size; first += kPanel) {
    const Index last = std::min(first + kPanel, size);
    for (Index j = first; j < last; ++j) {
      eliminate(first, j, j);
      Extended* row = factor_.row(j);
      if (rank < max_rank && row[j].hi > model.noise_in_residual(factor_, j)) {
        reciprocal_[j] = 1.0 / sqrt(row[j]);
        ++rank;
      }
      for (Index i = j; i < size; ++i) row[i] *= reciprocal_[j];
    }
    parallel_for(divide_up(size - last, kPanel), size > 128 ? threads : 1, [&](Index item, int) {
      const Index start = last + item * kPanel;
      for (Index j = start; j < std::min(start + kPanel, size); ++j) eliminate(first, last, j);
    });
  }
}

// Solves U x = x on the leading block as large as x.
void ExtendedCholesky::back_substitute(Vector& x) const {
  const Index size = std::ssize(x);
  for (Index i = size - 1; i >= 0; --i)
    x[i] = is_kept(i) ? (x[i] - dot(factor_.row(i) + i + 1, x.data() + i + 1, size - i - 1)) *
                            reciprocal_[i]
                      : 0.0;
}

void ExtendedCholesky::solve(Vector& b) const {
  for (Index i = 0, size = factor_.size(); i < size; ++i) {
    b[i] *= reciprocal_[i];
    if (b[i].hi != 0) add_scaled(-b[i], factor_.row(i) + i + 1, b.data() + i + 1, size - i - 1);
  }
  back_substitute(b);
}

Vector ExtendedCholesky::explain(Index j) const {
  Vector coefficients(j);
  for (Index k = 0; k < j; ++k) coefficients[k] = factor_.row(k)[j];
  back_substitute(coefficients);
  return coefficients;
}

Symmetric ExtendedCholesky::sandwich(const Symmetric& meat, int threads) const {
  const Index size = factor_.size();
  std::vector<Vector> rows(size, Vector(size, 0.0));
  for (Index i = 0; i < size; ++i)
    std::copy(factor_.row(i) + i, factor_.row(i) + size, rows[i].begin() + i);
  const Symmetric whitened = congruence(meat, rows, threads);
  for (Index i = 0; i < size; ++i)
    for (Index j = 0; j < i; ++j) std::swap(rows[i][j], rows[j][i]);
  return congruence(whitened, rows, threads);
}

// Row i of the inverse, from the diagonal on, depends only on the factor's rows from i on. A panel
// of such rows is solved together, so that the factor is read once for all of them.
Symmetric ExtendedCholesky::inverse(int threads) const {
  const Index size = factor_.size();
  Symmetric result(size);
  parallel_for(divide_up(size, kPanel), size > 64 ? threads : 1, [&](Index panel, int) {
    const Index first = panel * kPanel, last = std::min(first + kPanel, size);
    for (Index i = first; i < last; ++i) result.row(i)[i] = 1.0;
    for (Index k = first; k < size; ++k) {
      for (Index i = first; i < std::min(last, k + 1); ++i) {
        Extended* x = result.row(i);
        x[k] *= reciprocal_[k];
        if (x[k].hi != 0) add_scaled(-x[k], factor_.row(k) + k + 1, x + k + 1, size - k - 1);
      }
    }
    for (Index k = size - 1; k >= first; --k) {
      for (Index i = first; i < std::min(last, k + 1); ++i) {
        Extended* x = result.row(i);
        x[k] = (x[k] - dot(factor_.row(k) + k + 1, x + k + 1, size - k - 1)) * reciprocal_[k];
      }
    }
  });
  return result;
}

}  // namespace linfast
