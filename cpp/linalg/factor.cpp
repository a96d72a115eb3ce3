#include "linalg/factor.hpp"

#include "linalg/eigenvalue.hpp"

namespace linfast {
namespace {

// The share of a sum of squares below which extended sums and their factorisation see nothing.
constexpr double kArithmeticNoise = 0x1p-96;

// Up to this size extended precision costs less than the attempt in double and its refinement.
constexpr Index kTiny = 6;

// The least eigenvalue for which double precision serves. It leaves the inverse 13 digits while
// extended precision is cheap, and 10 beyond.
double eigenvalue_floor(Index size) { return size <= 64 ? 1e-3 : 1e-6; }

}  // namespace

Factor::Factor(std::shared_ptr<const Symmetric> gram, std::vector<double> noise, Index max_rank,
               const FactorOptions& options, std::shared_ptr<const PlainCholesky> plain)
    : gram_(std::move(gram)), noise_(std::move(noise)), plain_(std::move(plain)) {
  for (Index j = 0; j < size(); ++j) noise_[j] += kArithmeticNoise * std::abs(diagonal(j));
  if (!plain_ && size() > kTiny && size() <= max_rank)
    plain_ = std::make_shared<PlainCholesky>(*gram_, size(), options.threads);
  if (!plain_ || !plain_suffices()) {
    plain_.reset();
    extended_.emplace(*gram_, noise_, max_rank, options.threads);
  }
  find_relations();

  if (options.solver == Solver::lu && rank() > 0) {
    if (extended_) {
      std::vector<Index> kept;
      for (Index j = 0; j < size(); ++j)
        if (extended_->is_kept(j)) kept.push_back(j);
      extended_lu_ = extended_lu(*gram_, kept);
    } else {
      plain_lu_ = plain_lu(*gram_, size());
    }
  }
  if (options.collinear == Collinear::min_norm && extended_ && !relations_.empty())
    prepare_min_norm(options.threads);
}

// Whether double precision keeps the digits, and no column but a zero one can be dependent.
bool Factor::plain_suffices() const {
  double needed = eigenvalue_floor(size());
  for (Index j = 0; j < size(); ++j)
    if (diagonal(j) > 0) needed = std::max(needed, 16 * noise_[j] / diagonal(j));
  return plain_->smallest_eigenvalue() >= needed;
}

void Factor::find_relations() {
  for (Index j = 0; j < size(); ++j) {
    if (extended_ ? extended_->is_kept(j) : diagonal(j) > 0) continue;
    Relation relation{j, {}, noise_[j]};
    if (extended_ && diagonal(j) > noise_[j]) relation.coefficients = extended_->explain(j);
    Vector& c = relation.coefficients;
    for (Index k = 0; k < std::ssize(c); ++k) relation.noise += c[k].hi * (c[k].hi * noise_[k]);
    // A term that only fits the noise would, in small enough units, dominate the shortest solution.
    for (Index k = 0; k < std::ssize(c); ++k)
      if (c[k].hi * (c[k].hi * diagonal(k)) <= relation.noise / static_cast<double>(j)) c[k] = 0.0;
    relations_.push_back(std::move(relation));
  }
}

void Factor::prepare_min_norm(int threads) {
  basis_spans_null_space_ = std::ssize(relations_) <= rank();
  if (basis_spans_null_space_) {
    for (const Relation& relation : relations_) {
      Vector& direction = basis_.emplace_back(relation.coefficients);
      direction.resize(size(), 0.0);
      direction[relation.dependent] = -1.0;
    }
  } else {
    for (Index k = 0; k < size(); ++k) {
      if (!extended_->is_kept(k)) continue;
      Vector& direction = basis_.emplace_back(size(), 0.0);
      direction[k] = 1.0;
      for (const Relation& relation : relations_)
        if (k < std::ssize(relation.coefficients))
          direction[relation.dependent] = relation.coefficients[k];
    }
  }
  orthonormalise(basis_, threads);
}

Factor::Solution Factor::solve(const Vector& b) const {
  if (extended_) {
    Vector x = b;
    extended_lu_ ? extended_lu_(x) : extended_->solve(x);
    const Extended explained = dot(b, x);
    return {std::move(x), explained};
  }
  // Each step of refinement gains ten digits or more, so two reach the precision of the matrix.
  Vector x(size(), 0.0), residual = b;
  std::vector<double> step(size());
  Extended explained = 0.0;
  for (int pass = 0; pass < 3; ++pass) {
    if (pass > 0) {
      residual = b;
      add_scaled(-1.0, multiply(*gram_, x), residual);
      explained = dot(b, x) + dot(residual, x);
    }
    for (Index i = 0; i < size(); ++i) step[i] = residual[i].hi;
    plain_lu_ ? plain_lu_(step.data()) : plain_->solve(step.data());
    for (Index i = 0; i < size(); ++i) x[i] += step[i];
  }
  return {std::move(x), explained};
}

// Only the dependent columns' values are taken from the projection. The others follow from the
// relations, so the fit stays a least-squares fit however unlike the units are.
void Factor::resolve_dependence(Vector& x) const {
  if (basis_.empty()) return;
  const Vector part = project(x, basis_);
  for (const Relation& relation : relations_) {
    const Index j = relation.dependent;
    x[j] = basis_spans_null_space_ ? -part[j] : part[j];
    add_scaled(-x[j], relation.coefficients, x);
  }
}

Symmetric Factor::inverse(int threads) const {
  return extended_ ? extended_->inverse(threads) : plain_->inverse(threads);
}

// A column takes part when leaving it out would raise the relation's residual above the noise.
std::vector<bool> Factor::entangled(const Symmetric& inverse) const {
  std::vector<bool> involved(size());
  for (const Relation& relation : relations_) {
    involved[relation.dependent] = true;
    for (Index k = 0; k < std::ssize(relation.coefficients); ++k) {
      const double c = relation.coefficients[k].hi;
      if (c != 0 && c * (c / inverse.at(k, k).hi) > relation.noise) involved[k] = true;
    }
  }
  return involved;
}

double Factor::condition(const Symmetric& inverse) const {
  if (rank() == 0) return 1;
  std::vector<double> scale(size()), in(size());
  const auto largest = [&](const Symmetric& a, double power) {
    for (Index i = 0; i < size(); ++i)
      scale[i] = inverse.at(i, i).hi > 0 ? std::pow(diagonal(i), power) : 0;
    return largest_eigenvalue(size(), 64, [&](double* x) {
      for (Index i = 0; i < size(); ++i) in[i] = std::exchange(x[i], 0) * scale[i];
      for (Index i = 0; i < size(); ++i) {
        const Extended* row = a.row(i);
        double total = x[i] + row[i].hi * in[i];
        for (Index j = i + 1; j < size(); ++j) {
          total += row[j].hi * in[j];
          x[j] += row[j].hi * in[i];
        }
        x[i] = total * scale[i];
      }
    });
  };
  return std::sqrt(largest(*gram_, -0.5) * largest(inverse, 0.5));
}

}  // namespace linfast
