#include "kernels/scatter.hpp"

namespace linfast {
namespace {

using Wide = DoubleDouble<Vec>;

// Lane c of rows[r] becomes the value in column c and row r of the square that starts at `from`.
// Columns from `count` on read as zero.
LINFAST_INLINE void load_rows(const double* from, Index stride, Index count, Vec (&rows)[kLanes]) {
  unroll<kLanes>(
      [&](auto c) LINFAST_INLINE_LAMBDA { rows[c] = c < count ? load(from + c * stride) : Vec{}; });
  transpose(rows);
}

}  // namespace

void scatter_rows(const Tile& tile, std::span<const Term> terms, const std::int32_t* codes,
                  double* table, Index stride) {
  constexpr Index kAhead = 32;  // rows
  const Index width = tile.width(), rows = tile.rows;
  const double* scale = tile.scale();
  const auto prefetch = [&](Index from, Index to) {
    for (Index i = from; i < std::min(to, rows); ++i)
      for (Index j = 0; j < width; j += kCacheLine / sizeof(double))
        __builtin_prefetch(table + std::max(codes[i], 0) * stride + j, 1);
  };
  const Index low = tile.precision() == Precision::extended ? stride / 2 : 0;
  prefetch(0, kAhead);
  for (Index i = 0; i < rows; i += kLanes) {
    prefetch(i + kAhead, i + kAhead + kLanes);
    double* to[kLanes];  // absent rows are all zero, so they may go anywhere
    unroll<kLanes>([&](auto r) LINFAST_INLINE_LAMBDA {
      to[r] = scale[i + r] != 0 ? table + codes[i + r] * stride : table;
    });
    for (Index j = 0; j < width; j += kLanes) {
      Vec values[kLanes];
      load_rows(tile.column(j) + i, tile.stride(), width - j, values);
      if (!low) {
        unroll<kLanes>(
            [&](auto r) LINFAST_INLINE_LAMBDA { store(to[r] + j, load(to[r] + j) + values[r]); });
        continue;
      }
      Vec residues[kLanes] = {};
      if (tile.has_residues) load_rows(tile.residue(j) + i, tile.stride(), width - j, residues);
      for (Index r = 0; r < kLanes; ++r) {
        const Wide total =
            Wide(load(to[r] + j), load(to[r] + low + j)) + Wide(values[r], residues[r]);
        store(to[r] + j, total.hi);
        store(to[r] + low + j, total.lo);
      }
    }
  }
  double* levels = table + padded_width(width);
  for (Index t = 0; t < std::ssize(terms); levels += terms[t++].levels) {
    for (Index i = 0; i < rows; ++i) {
      if (scale[i] == 0) continue;
      double* to = levels + codes[i] * stride + terms[t].codes[tile.first_row + i];
      add_to_entry(Extended::product(scale[i], tile.term(t)[i]), to, low);
    }
  }
}

LevelScatter::LevelScatter(std::span<const Term> terms, Index width, bool unweighted)
    : terms_(terms), width_(width), unweighted_(unweighted) {
  for (const Term& u : terms) {
    dense_.push_back(Buffer<Wide>::zeros(u.levels * divide_up(width, kLanes)));
    for (const Term* t = terms.data(); t <= &u; ++t)
      pairs_.push_back(Buffer<Extended>::zeros(t->key == u.key ? u.levels : t->levels * u.levels));
  }
}

void LevelScatter::add(const Tile& tile) {
  add_dense(tile);
  add_pairs(tile);
}

void LevelScatter::add_dense(const Tile& tile) {
  const Index vectors = divide_up(width_, kLanes);
  const double* scale = tile.scale();
  for (Index v = 0; v < vectors; ++v) {
    const Index j = v * kLanes;
    for (Index i = 0; i < tile.rows; i += kLanes) {
      Vec high[kLanes], low[kLanes] = {};
      load_rows(tile.column(j) + i, tile.stride(), width_ - j, high);
      if (tile.has_residues) load_rows(tile.residue(j) + i, tile.stride(), width_ - j, low);
      for (Index t = 0; t < std::ssize(terms_); ++t) {
        const std::int32_t* codes = terms_[t].codes + tile.first_row + i;
        Wide* table = dense_[t].data() + v;
        const bool indicator = is_indicator(t);
        unroll<kLanes>([&](auto r) LINFAST_INLINE_LAMBDA {
          if (scale[i + r] == 0) return;
          Wide row{high[r], low[r]};
          if (!indicator) row *= Wide::product(splat(scale[i + r]), splat(tile.term(t)[i + r]));
          table[codes[r] * vectors] += row;
        });
      }
    }
  }
}

void LevelScatter::add_pairs(const Tile& tile) {
  const double* scale = tile.scale();
  const Index rows = tile.rows;
  auto table = pairs_.begin();
  for (Index u = 0; u < std::ssize(terms_); ++u) {
    for (Index t = 0; t <= u; ++t, ++table) {
      if (t == u && !terms_[u].values) continue;  // add_to takes these from the dense sums
      const Index stride = terms_[t].key == terms_[u].key ? 0 : terms_[u].levels;
      const std::int32_t *left = terms_[t].codes + tile.first_row,
                         *right = terms_[u].codes + tile.first_row;
      Extended* sums = table->data();
      if (is_indicator(t) && is_indicator(u)) {
        for (Index i = 0; i < rows; ++i)
          if (scale[i] != 0) sums[left[i] * stride + right[i]].hi += 1;
        continue;
      }
      for (Index i = 0; i < rows; ++i)
        if (scale[i] != 0)
          sums[left[i] * stride + right[i]] += Extended::product(scale[i], tile.term(t)[i]) *
                                               Extended::product(scale[i], tile.term(u)[i]);
    }
  }
}

void LevelScatter::add_to(std::vector<std::vector<Extended>>& dense,
                          std::vector<std::vector<Extended>>& pairs) const {
  const Index vectors = divide_up(width_, kLanes);
  for (std::size_t k = 0; k < pairs_.size(); ++k)
    add_scaled(1.0, pairs_[k].data(), pairs[k].data(), pairs_[k].size());
  for (Index t = 0; t < std::ssize(terms_); ++t) {
    for (Index level = 0; level < terms_[t].levels; ++level) {
      const auto sum = [&](Index j) {
        const Wide& lanes = dense_[t][level * vectors + j / kLanes];
        return Extended{lanes.hi[j % kLanes], lanes.lo[j % kLanes]};
      };
      for (Index j = 0; j < width_; ++j) dense[t][level * width_ + j] += sum(j);
      if (!terms_[t].values) pairs[t * (t + 3) / 2][level] += sum(width_ - 1);
    }
  }
}

}  // namespace linfast
