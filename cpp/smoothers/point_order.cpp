#include "smoothers/point_order.hpp"

#include <array>
#include <numeric>

#include "runtime/parallel.hpp"

namespace linfast {
namespace {

struct Entry {
  double key;
  Index row;
  bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && row < other.row);
  }
};

struct SortScratch {
  std::vector<Entry> entries;
  std::vector<Index> ends;
  std::vector<double> column;
};

// A stable sort of some rows. Between two close quantiles x is nearly uniform, so counting into as
// many bins as rows leaves little for an insertion sort to do.
void sort_run(Points& points, Index first, Index count, SortScratch& scratch) {
  const double* x = points.column(0) + first;
  if (std::is_sorted(x, x + count)) return;
  double low = x[0], high = x[0];
  for (Index i = 0; i < count; ++i) low = std::min(low, x[i]), high = std::max(high, x[i]);
  const double density = std::min(double(count - 1) / (high - low), 1e300);
  const auto bin = [&](double value) { return Index((value - low) * density); };

  auto& [entries, ends, column] = scratch;
  entries.resize(count);
  column.resize(count);
  ends.assign(count + 1, 0);
  for (Index i = 0; i < count; ++i) ++ends[bin(x[i]) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (Index i = 0; i < count; ++i) entries[ends[bin(x[i])]++] = {x[i], i};
  for (Index b = 0, start = 0; b < count; start = ends[b++]) {
    const auto begin = entries.begin() + start, end = entries.begin() + ends[b];
    if (end - begin > 24 && !std::is_sorted(begin, end)) std::sort(begin, end);
  }
  for (Index i = 1; i < count; ++i) {
    const Entry entry = entries[i];
    Index j = i;
    for (; j > 0 && entry.key < entries[j - 1].key; --j) entries[j] = entries[j - 1];
    entries[j] = entry;
  }
  for (Buffer<double>& values : points.columns) {
    std::copy_n(&values[first], count, column.data());
    for (Index i = 0; i < count; ++i) values[first + i] = column[entries[i].row];
  }
}

// Deals the rows into buckets between sample quantiles, and sorts each while it is in the cache.
Points sorted(Points points, int threads) {
  constexpr Index kBuckets = 256, kOversampling = 8, kTaskRows = 1 << 16;
  const Index n = points.rows, tasks = divide_up(n, kTaskRows);
  const double* x = points.column(0);
  std::vector<SortScratch> scratch(threads);
  if (n < kTaskRows / 2 || std::is_sorted(x, x + n)) {
    sort_run(points, 0, n, scratch[0]);
    return points;
  }
  std::vector<double> sample(kBuckets * kOversampling);
  for (Index i = 0; i < std::ssize(sample); ++i) sample[i] = x[i * n / std::ssize(sample)];
  std::sort(sample.begin(), sample.end());
  std::array<double, kBuckets> limits;
  for (Index b = 0; b < kBuckets; ++b) limits[b] = sample[(b + 1) * kOversampling - 1];

  Buffer<std::uint8_t> buckets(n);
  std::vector<std::array<Index, kBuckets>> places(tasks);
  const auto end_of = [&](Index task) { return std::min(n, (task + 1) * kTaskRows); };
  parallel_for(tasks, threads, [&](Index task, int) {
    std::uint8_t* bucket = buckets.data();
    for (Index i = task * kTaskRows, end = end_of(task); i < end; ++i) {
      Index b = 0;
#pragma GCC unroll 8
      for (Index step = kBuckets / 2; step; step /= 2) b += (limits[b + step - 1] < x[i]) * step;
      ++places[task][bucket[i] = std::uint8_t(b)];
    }
  });
  std::array<Index, kBuckets + 1> starts{};
  for (Index b = 0; b < kBuckets; ++b) {
    starts[b + 1] = starts[b];
    for (auto& place : places) starts[b + 1] += std::exchange(place[b], starts[b + 1]);
  }
  Buffer<double> spare(n + Points::kPadding);
  for (Buffer<double>& column : points.columns) {
    parallel_for(tasks, threads, [&](Index task, int) {
      auto next = places[task];
      for (Index i = task * kTaskRows, end = end_of(task); i < end; ++i) {
        double* to = &spare[next[buckets[i]]++];
        __builtin_prefetch(to + Points::kPadding, 1);
        *to = column[i];
      }
    });
    std::fill_n(&spare[n], Points::kPadding, 0.0);
    std::swap(column, spare);
  }
  parallel_for(kBuckets, threads, [&](Index b, int seat) {
    sort_run(points, starts[b], starts[b + 1] - starts[b], scratch[seat]);
  });
  return points;
}

Index widest_side(const Points& points, const Entry* entries, Index count,
                  const std::vector<double>& units) {
  Index widest = 0;
  double most = -1;
  for (Index j = 0; j < points.dimensions; ++j) {
    double low = kInfinity, high = -kInfinity;
    for (Index i = 0; i < count; i += 1 + count / 256) {
      const double x = points.column(j)[entries[i].row];
      low = std::min(low, x), high = std::max(high, x);
    }
    if ((high - low) / units[j] > most) widest = j, most = (high - low) / units[j];
  }
  return widest;
}

}  // namespace

TreeShape::TreeShape(const Points& points) {
  const Index leaf_rows = points.dimensions == 1 && points.rows > (1 << 17) ? 256 : 64;
  while (points.rows >> depth > leaf_rows) ++depth;
  starts_.resize(2 * nodes());
  starts_[3] = points.rows;
  for (Index node = 1; !is_leaf(node); ++node) {
    starts_[4 * node] = first(node);
    starts_[4 * node + 1] = starts_[4 * node + 2] = first(node) + size(node) / 2;
    starts_[4 * node + 3] = end(node);
  }
}

Points in_tree_order(Points points, const std::vector<double>& units, int threads) {
  if (points.dimensions == 1) return sorted(std::move(points), threads);
  const TreeShape shape(points);
  Buffer<Entry> entries(points.rows);
  for (Index i = 0; i < points.rows; ++i) entries[i].row = i;
  for (int level = 0; level < shape.depth; ++level) {
    parallel_for(Index{1} << level, threads, [&](Index place, int) {
      const Index node = (Index{1} << level) + place, count = shape.size(node);
      Entry* run = &entries[shape.first(node)];
      const double* x = points.column(widest_side(points, run, count, units));
      for (Index i = 0; i < count; ++i) run[i].key = x[run[i].row];
      std::nth_element(run, run + count / 2, run + count);
    });
  }
  Points ordered(points.rows, points.dimensions, points.weighted());
  parallel_for(std::ssize(points.columns), threads, [&](Index j, int) {
    for (Index i = 0; i < points.rows; ++i) ordered.column(j)[i] = points.column(j)[entries[i].row];
  });
  return ordered;
}

}  // namespace linfast
