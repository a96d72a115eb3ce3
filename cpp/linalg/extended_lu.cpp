#include <Eigen/LU>

#include "linalg/extended.hpp"

namespace linfast {

// What Eigen needs of a number, beyond arithmetic.
inline Extended abs(Extended a) { return a.hi < 0 ? -a : a; }
inline bool operator<(Extended a, Extended b) { return a.hi < b.hi; }
inline bool operator>(Extended a, Extended b) { return b < a; }

}  // namespace linfast

template <>
struct Eigen::NumTraits<linfast::Extended> : Eigen::GenericNumTraits<linfast::Extended> {
  enum { IsSigned = 1, RequireInitialization = 0, ReadCost = 2, AddCost = 11, MulCost = 9 };
};

namespace linfast {

std::function<void(Vector&)> extended_lu(const Symmetric& gram, const std::vector<Index>& kept) {
  using Matrix = Eigen::Matrix<Extended, Eigen::Dynamic, Eigen::Dynamic>;
  const Index size = std::ssize(kept);
  std::vector<double> scale(size);  // powers of two, so that units do not steer the pivoting
  for (Index i = 0; i < size; ++i)
    scale[i] = std::ldexp(1.0, -std::ilogb(gram.at(kept[i], kept[i]).hi) / 2);
  Matrix scaled(size, size);
  for (Index j = 0; j < size; ++j)
    for (Index i = 0; i < size; ++i) scaled(i, j) = gram.at(kept[i], kept[j]) * scale[i] * scale[j];

  return [kept, scale, lu = Eigen::PartialPivLU<Matrix>(scaled)](Vector& b) {
    Eigen::Matrix<Extended, Eigen::Dynamic, 1> x(std::ssize(kept));
    for (Index i = 0; i < x.size(); ++i) x[i] = b[kept[i]] * scale[i];
    x = lu.solve(x).eval();
    std::fill(b.begin(), b.end(), 0.0);
    for (Index i = 0; i < x.size(); ++i) b[kept[i]] = x[i] * scale[i];
  };
}

}  // namespace linfast
