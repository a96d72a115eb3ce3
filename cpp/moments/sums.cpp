#include "moments/sums.hpp"

#include <bit>
#include <stdexcept>

#include "kernels/gram.hpp"
#include "kernels/scatter.hpp"
#include "moments/scan.hpp"
#include "runtime/resources.hpp"

namespace linfast {

TermSums::TermSums(std::vector<Shape> term_shapes, Index dense_width)
    : shapes(std::move(term_shapes)), width(dense_width) {
  double bytes = 0;
  for (Index u = 0; u < std::ssize(shapes); ++u) {
    double entries = static_cast<double>(width);
    for (Index t = 0; t <= u; ++t)
      entries += pair_stride(t, u) ? static_cast<double>(shapes[t].levels) : 1.0;
    bytes += entries * static_cast<double>(shapes[u].levels) * sizeof(Extended) +
             static_cast<double>(u + 1) * sizeof(Vector);
  }
  require_memory(3 * bytes,
                 "The sums of these categories and interactions");  // a merge holds three
  for (Index u = 0; u < std::ssize(shapes); ++u) {
    dense.emplace_back(shapes[u].levels * width, 0.0);
    for (Index t = 0; t <= u; ++t) {
      if (pair_stride(t, u) == 0 && shapes[u].levels != 0 && shapes[t].levels != shapes[u].levels)
        throw std::invalid_argument("terms with one key must have the same levels");
      pairs.emplace_back(pair_stride(t, u) ? shapes[t].levels * shapes[u].levels : shapes[u].levels,
                         0.0);
    }
  }
}

// These sums are rounded at every row, not every tile, so they resolve less than the dense ones.
double TermSums::roundoff(Index t) const { return std::max(shapes[t].roundoff, 0x1p-46); }

void TermSums::add(const TermSums& other, const Vector& gap,
                   const std::vector<std::vector<Index>>* maps) {
  const auto moved = [&](Index t, Index level) { return maps ? (*maps)[t][level] : level; };
  for (Index u = 0; u < std::ssize(shapes); ++u) {
    for (Index b = 0; b < other.shapes[u].levels; ++b) {
      const Extended* from = other.dense[u].data() + b * width;
      Extended* to = dense[u].data() + moved(u, b) * width;
      add_scaled(1.0, from, to, width);
      add_scaled(from[width - 1], gap.data(), to, std::ssize(gap));
    }
    for (Index t = 0; t <= u; ++t) {
      const Index stride = other.pair_stride(t, u), count = other.shapes[u].levels;
      for (Index a = 0; a < (stride ? other.shapes[t].levels : 1); ++a) {
        const Extended* from = other.pairs[pair(t, u)].data() + a * stride;
        Extended* to = pairs[pair(t, u)].data() + (stride ? moved(t, a) * pair_stride(t, u) : 0);
        if (!maps) add_scaled(1.0, from, to, count);
        for (Index b = 0; b < count && maps; ++b) to[moved(u, b)] += from[b];
      }
    }
  }
}

TermSums TermSums::plus(const TermSums& other, const Vector& gap) const {
  const auto same_key = [](const Shape& a, const Shape& b) { return a.key == b.key; };
  if (!std::ranges::equal(shapes, other.shapes, same_key))
    throw std::invalid_argument("moments with different terms cannot be merged");
  std::vector<Shape> larger = shapes;
  bool grows = false;
  for (std::size_t t = 0; t < larger.size(); ++t) {
    grows |= other.shapes[t].levels > larger[t].levels;
    larger[t].levels = std::max(larger[t].levels, other.shapes[t].levels);
    larger[t].roundoff = std::max(larger[t].roundoff, other.shapes[t].roundoff);
  }
  TermSums total = grows ? TermSums(larger, width) : *this;
  total.shapes = larger;
  if (grows) total.add(*this, {}, nullptr);
  total.add(other, gap, nullptr);
  return total;
}

TermSums TermSums::renumbered(const std::vector<std::vector<Index>>& maps,
                              const std::vector<Index>& levels) const {
  std::vector<Shape> new_shapes = shapes;
  for (std::size_t t = 0; t < shapes.size(); ++t) {
    new_shapes[t].levels = levels.at(t);
    if (std::ssize(maps.at(t)) < shapes[t].levels ||
        std::ranges::any_of(maps[t], [&](Index to) { return to < 0 || to >= levels[t]; }))
      throw std::invalid_argument("a level has no place");
  }
  TermSums result(std::move(new_shapes), width);
  result.add(*this, {}, &maps);
  return result;
}

void TermSums::for_levels(std::span<const Index> layout, Index columns,
                          const std::function<void(Index, Index, const Extended*)>& f) const {
  auto place = layout.begin();
  for (Index t = 0; t < std::ssize(shapes); ++t) {
    for (Index level = 0; level < shapes[t].levels; ++level, ++place) {
      if (place == layout.end() || *place >= columns)
        throw std::invalid_argument("a level has no place");
      if (*place >= 0) f(*place, t, dense[t].data() + level * width);
    }
  }
}

void TermSums::place_pairs(std::span<const Index> layout, Symmetric& matrix) const {
  const Index* right = layout.data();
  for (Index u = 0; u < std::ssize(shapes); right += shapes[u++].levels) {
    const Index* left = layout.data();
    for (Index t = 0; t <= u; left += shapes[t++].levels) {
      const Index stride = pair_stride(t, u);
      for (Index a = 0; a < shapes[t].levels; ++a)
        for (Index b = stride ? 0 : a; b < std::min(stride ? stride : a + 1, shapes[u].levels); ++b)
          if (left[a] >= 0 && right[b] >= 0)
            matrix.at(left[a], right[b]) = pairs[pair(t, u)][a * stride + b];
    }
  }
}

Sums sum_products(const Batch& batch, const double* shift, Precision precision, int threads,
                  const TileStep& step, Index tile_step) {
  struct Part {
    Counts counts;
    Gram gram;
    std::optional<LevelScatter> scatter;
  };
  const Index width = batch.columns() + 1;
  std::vector<TermSums::Shape> shapes;
  for (const Term& term : batch.terms)
    shapes.push_back({term.levels, term.key, term.values ? term.values->roundoff() : 0});
  Sums sums{{}, Symmetric(width), TermSums(std::move(shapes), width)};
  Index entries = 0;
  for (const Vector& table : sums.terms.dense) entries += 2 * std::ssize(table);
  for (const Vector& table : sums.terms.pairs) entries += std::ssize(table);

  // A task must have a row for each entry of its tables, to pay for them.
  const Index most_tasks =
      entries ? std::bit_floor<std::size_t>(batch.visited_rows() / entries | 1) : 0;

  Scan(batch, shift, {Scan::Cost::quadratic, precision, threads, tile_step, most_tasks})
      .run(
          [&](Index) {
            Part part{{}, Gram(width, precision), {}};
            if (!batch.terms.empty())
              part.scatter.emplace(batch.terms, width, !batch.weights && !step);
            return part;
          },
          [&](Part& part, const Scan::Visit& visit) {
            Tile& tile = visit.read();
            part.counts +=
                {tile.present, tile.dropped, batch.weights && !step ? 2 * sum_log_scale(tile) : 0};
            if (step) step(tile);
            weigh(tile);
            part.gram.add(tile, visit.lookahead(), visit.threads);
            if (part.scatter) part.scatter->add(tile);
          },
          [&](Part&& part) {
            sums.counts += part.counts;
            part.gram.add_to(sums.dense);
            if (part.scatter) part.scatter->add_to(sums.terms.dense, sums.terms.pairs);
          });
  return sums;
}

}  // namespace linfast
