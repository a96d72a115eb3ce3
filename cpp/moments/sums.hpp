// Raw weighted sums of products about a shift: what a pass yields, before any centring.
#pragma once

#include <cstdint>
#include <functional>

#include "linalg/matrix.hpp"
#include "moments/batch.hpp"

namespace linfast {

class Tile;

struct Counts {
  std::int64_t rows = 0;     // that have a positive weight
  std::int64_t dropped = 0;  // for a missing value
  Extended log_weights = 0.0;

  void operator+=(const Counts& other) {
    rows += other.rows;
    dropped += other.dropped;
    log_weights += other.log_weights;
  }
};

// The sums in which a term takes part. Their size follows the numbers of levels, not its square.
struct TermSums {
  struct Shape {
    Index levels;
    int key;
    double roundoff;
  };

  TermSums() = default;
  TermSums(std::vector<Shape> shapes, Index width);  // all zero

  std::vector<Shape> shapes;
  Index width = 0;            // the shifted dense columns, and a one
  std::vector<Vector> dense;  // for each term, `width` sums a level
  std::vector<Vector> pairs;  // for each pair of terms, a sum for each pair of levels that can meet

  static Index pair(Index t, Index u) { return u * (u + 1) / 2 + t; }  // t <= u

  // Levels a and b of terms t and u have their sum at a * pair_stride(t, u) + b.
  Index pair_stride(Index t, Index u) const {
    return shapes[t].key == shapes[u].key ? 0 : shapes[u].levels;
  }

  double roundoff(Index t) const;

  // These sums and those of `other`, whose shift is greater by `gap`. Either may have more levels.
  TermSums plus(const TermSums& other, const Vector& gap) const;

  // The same sums, with level l of term t moved to maps[t][l] of levels[t].
  TermSums renumbered(const std::vector<std::vector<Index>>& maps,
                      const std::vector<Index>& levels) const;

  // `layout` has a column below `columns`, or -1, for each level of each term. for_levels calls
  // f(column, term, its dense sums), and place_pairs writes the sums between such columns.
  void for_levels(std::span<const Index> layout, Index columns,
                  const std::function<void(Index, Index, const Extended*)>& f) const;
  void place_pairs(std::span<const Index> layout, Symmetric& matrix) const;

 private:
  void add(const TermSums& other, const Vector& gap, const std::vector<std::vector<Index>>* maps);
};

struct Sums {
  Counts counts;
  Symmetric dense;  // of the batch's shifted columns, and a one
  TermSums terms;
};

// Runs on each tile before it is weighed, on any thread. It may change the rows' scales.
using TileStep = std::function<void(Tile&)>;

// One scan. The sums of terms are always extended.
Sums sum_products(const Batch& batch, const double* shift, Precision precision, int threads,
                  const TileStep& step = {}, Index tile_step = 1);

}  // namespace linfast
