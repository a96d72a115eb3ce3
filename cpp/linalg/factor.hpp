// Solves normal equations, in the precision that they need, and knows their rank.
#pragma once

#include <memory>
#include <optional>

#include "linalg/extended.hpp"
#include "linalg/plain.hpp"

namespace linfast {

enum class Solver { cholesky, lu };

// What to return when dependent columns leave many solutions.
enum class Collinear { min_norm, drop };

struct FactorOptions {
  Solver solver = Solver::cholesky;
  Collinear collinear = Collinear::min_norm;
  int threads = 1;
};

// Column `dependent` equals the sum of coefficients[k] times column k, to within `noise`.
struct Relation {
  Index dependent;
  Vector coefficients;  // for the columns before it
  double noise;         // a sum of squares
};

class Factor {
 public:
  // Factorises the leading block of `gram`, as large as `noise`, which is the sum of squares that
  // rounding the stored values may have put into each column. `plain` is the PlainCholesky of that
  // block, if there is one at hand.
  Factor(std::shared_ptr<const Symmetric> gram, std::vector<double> noise, Index max_rank,
         const FactorOptions& options, std::shared_ptr<const PlainCholesky> plain = nullptr);

  Index size() const { return std::ssize(noise_); }
  Index rank() const { return size() - std::ssize(relations_); }
  const std::vector<Relation>& relations() const { return relations_; }

  struct Solution {
    Vector x;            // zero for the dependent column of each relation
    Extended explained;  // 2 b'x - x' gram x
  };
  Solution solve(const Vector& b) const;

  // Turns such an x into the solution that the options ask for.
  void resolve_dependence(Vector& x) const;

  // The inverse for the independent columns, with zeros for the dependent one of each relation.
  Symmetric inverse(int threads) const;

  // The columns that take part in some relation, given inverse().
  std::vector<bool> entangled(const Symmetric& inverse) const;

  // The condition number of the independent columns, each scaled to norm one, given inverse().
  double condition(const Symmetric& inverse) const;

 private:
  double diagonal(Index j) const { return gram_->at(j, j).hi; }
  bool plain_suffices() const;
  void find_relations();
  void prepare_min_norm(int threads);

  std::shared_ptr<const Symmetric> gram_;
  std::vector<double> noise_;
  std::shared_ptr<const PlainCholesky> plain_;
  std::optional<ExtendedCholesky> extended_;
  std::function<void(double*)> plain_lu_;
  std::function<void(Vector&)> extended_lu_;
  std::vector<Relation> relations_;

  // An orthonormal basis of the null space, or of its complement where that is smaller.
  std::vector<Vector> basis_;
  bool basis_spans_null_space_ = true;
};

}  // namespace linfast
