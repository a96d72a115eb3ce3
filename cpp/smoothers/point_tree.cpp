#include "smoothers/point_tree.hpp"

#include <bit>
#include <numbers>

#include "base/simd.hpp"
#include "runtime/parallel.hpp"

namespace linfast {
namespace {

constexpr Index kMaxProxies = 512;
constexpr Index kFew = 64;  // neighbours, that are quicker to list than to bracket

// Calls visit(node) for the nodes below `end`, children before their parents.
template <class Visit>
void climb(Index end, int threads, Visit visit) {
  constexpr Index kTaskNodes = 32;
  for (Index first = end / 2; first >= 1; first /= 2)
    parallel_for(divide_up(first, kTaskNodes), threads, [&](Index task, int) {
      for (Index i = task * kTaskNodes; i < std::min(first, (task + 1) * kTaskNodes); ++i)
        visit(first + i);
    });
}

// Sums of w y and of w times each product of Chebyshev polynomials on a box.
template <int D, int Order>
struct ChebyshevSums {
  static constexpr int kSize = D == 1 ? Order : D == 2 ? Order * Order : Order * Order * Order;

  ChebyshevSums(const double* low, const double* high) : low_(low), high_(high) {}

  // If `weighed`, y is already times the weight.
  void add(const double* const* x, const double* y, const double* weights, bool weighed,
           Index count) {
    Vec lanes;
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
    for (Index i = 0; i < count; i += kLanes) {
      const auto real = lanes < double(count - i);
      Vec basis[D][Order];
      for (int j = 0; j < D; ++j) {
        const double width = high_[j] - low_[j];
        const Vec t = width > 0 ? keep(real, (load(x[j] + i) - low_[j]) / width * 2 - 1) : Vec{};
        basis[j][0] = splat(1), basis[j][1] = t;
        for (int k = 2; k < Order; ++k)
          basis[j][k] = multiply_add(t + t, basis[j][k - 1], -basis[j][k - 2]);
      }
      const Vec w = keep(real, weights ? load(weights + i) : splat(1));
      const Vec wy = weighed ? load(y + i) : w * load(y + i);
      for (int line = 0; line < kSize / Order; ++line) {
        Vec outer = splat(1);
        if constexpr (D > 1) outer = basis[1][line % Order];
        if constexpr (D > 2) outer *= basis[2][line / Order];
        for (int k = 0, at = line * Order; k < Order; ++k, ++at) {
          sums_[at] = multiply_add(wy * outer, basis[0][k], sums_[at]);
          sums_[kSize + at] = multiply_add(w * outer, basis[0][k], sums_[kSize + at]);
        }
      }
    }
  }

  void write(double* to) const {
    for (int k = 0; k < 2 * kSize; k += kLanes) store(to + k, lane_sums<kLanes>(sums_ + k));
  }

 private:
  static_assert(kSize <= kMaxProxies);
  const double *low_, *high_;
  Vec sums_[2 * kSize] = {};
};

// From the children's proxies if they have any, which loses nothing.
template <int D, int Order>
void sum_polynomials(const PointTree& tree, Index node, double* to) {
  ChebyshevSums<D, Order> sums(tree.low(node), tree.high(node));
  const bool proxied = tree.has_proxies(2 * node);
  const Index first = tree.shape().first(node), count = tree.proxy_count();
  for (Index child = 2 * node; child <= 2 * node + proxied; ++child) {
    const double* columns[D + 2];
    for (int j = 0; j <= D; ++j)
      columns[j] = proxied ? tree.proxies(child) + j * count : tree.points().column(j) + first;
    columns[D + 1] = proxied          ? columns[D] + count
                     : tree.weights() ? tree.weights() + first
                                      : nullptr;
    sums.add(columns, columns[D], columns[D + 1], proxied,
             proxied ? count : tree.shape().size(node));
  }
  sums.write(to);
}

LINFAST_INLINE Vec distances_from(const Points& points, const Probe& probe, Index row) {
  Vec squares{};
  for (Index j = 0; j < points.dimensions; ++j) {
    const Vec side = (load(points.column(j) + row) - probe.place[j]) * probe.stretch[j];
    squares += side * side;
  }
  return squares;
}

void append_distances(const Points& points, const Probe& probe, Index first, Index count,
                      std::vector<double>& distances) {
  const Index start = std::ssize(distances);
  distances.resize(start + round_up(count, kLanes));
  for (Index i = 0; i < count; i += kLanes)
    store(&distances[start + i], distances_from(points, probe, first + i));
  distances.resize(start + count);
}

// Goes depth first, the nearer child first, and keeps the k least distances in order.
struct FewNearest {
  FewNearest(const PointTree& searched, const Probe& from, Index count)
      : tree(searched), probe(from), k(count) {
    least[0] = 0;
    std::fill_n(least + 1, k, kInfinity);
    visit(1);
  }

  void visit(Index node) {
    if (tree.shape().is_leaf(node)) return scan(node);
    auto one = tree.bracket(probe, 2 * node), other = tree.bracket(probe, 2 * node + 1);
    if (other.near < one.near) std::swap(one, other);
    for (const auto& box : {one, other})
      if (box.near < least[k]) visit(box.node);
  }

  void scan(Index leaf) {
    const Index first = tree.shape().first(leaf), count = tree.shape().size(leaf);
    for (Index done = 0; done < count; done += 64) {
      const Index run = std::min<Index>(count - done, 64);
      double distances[64];
      std::uint64_t nearer = 0;
      for (Index i = 0; i < run; i += kLanes) {
        const Vec found = distances_from(tree.points(), probe, first + done + i);
        store(distances + i, found);
        nearer |= std::uint64_t{lane_mask(reinterpret_cast<Bits>(found < least[k]))} << i;
      }
      for (nearer &= ~std::uint64_t{0} >> (64 - run); nearer; nearer &= nearer - 1) {
        const int i = std::countr_zero(nearer);
        row = distances[i] < least[1] ? first + done + i : row;
        if (k <= 16 || distances[i] < least[k]) insert(distances[i]);
      }
    }
  }

  // Without a branch: each entry becomes the middle one of itself, the one before and the new one.
  LINFAST_INLINE void insert(double distance) {
    for (Index i = k; i > 0; --i) least[i] = std::max(least[i - 1], std::min(least[i], distance));
  }

  const PointTree& tree;
  const Probe& probe;
  const Index k;
  Index row = 0;           // the nearest
  double least[kFew + 1];  // from index one on
};

// It is known to lie between low and high. A histogram leaves few values to select among.
double kth_least(std::vector<double>& values, Index k, double low, double high) {
  constexpr int kBins = 128;
  Index kept = std::ssize(values);
  if (const double density = kBins / (high - low); density > 0 && density < 1e300) {
    const auto bin = [&](double x) {
      return int((std::min(std::max(x, low), high) - low) * density);
    };
    Index counts[kBins + 1] = {};
    for (const double x : values) ++counts[bin(x)];
    int chosen = 0;
    while (counts[chosen] < k) k -= counts[chosen++];
    kept = 0;
    for (const double x : values)
      if (bin(x) == chosen) values[kept++] = x;
  }
  std::nth_element(values.begin(), values.begin() + (k - 1), values.begin() + kept);
  return values[k - 1];
}

}  // namespace

PointTree::PointTree(Points ordered, int threads)
    : points_(std::move(ordered)),
      shape_(points_),
      boxes_(2 * shape_.nodes() * dimensions()),
      totals_(shape_.nodes()) {
  climb(shape_.nodes(), threads, [&](Index node) { bound(node); });
  if (dimensions() <= 3) {
    order_ = dimensions() == 1 ? 16 : kGridSide;
    proxy_count_ = dimensions() == 3 ? kMaxProxies : dimensions() == 2 ? 64 : 16;
    for (Index level = 1;
         level < shape_.nodes() && points_.rows / level >= proxy_count_ / dimensions();)
      proxied_nodes_ = level *= 2;
    proxies_ = Buffer<double>(proxied_nodes_ * proxy_count_ * (dimensions() + 2));
    const auto angle = [&](Index i) {
      return std::numbers::pi * (double(i) + 0.5) / double(order_);
    };
    for (Index k = 0; k < order_; ++k) {
      abscissae_.push_back((1 + std::cos(angle(k))) / 2);
      for (Index i = 0; i < order_; ++i)
        to_weights_.push_back((k ? 2 : 1) * std::cos(double(k) * angle(i)) / double(order_));
    }
  }
  summarise(threads);
}

void PointTree::reweigh(Buffer<double> weights, int threads) {
  reweighed_ = std::move(weights);
  summarise(threads);
}

void PointTree::bound(Index node) {
  for (Index j = 0; j < dimensions(); ++j) {
    double least, most;
    if (shape_.is_leaf(node)) {
      const double *first = points_.column(j) + shape_.first(node),
                   *end = first + shape_.size(node);
      least = dimensions() == 1 ? *first : *std::min_element(first, end);
      most = dimensions() == 1 ? end[-1] : *std::max_element(first, end);
    } else {
      least = std::min(low(2 * node)[j], low(2 * node + 1)[j]);
      most = std::max(high(2 * node)[j], high(2 * node + 1)[j]);
    }
    boxes_[2 * node * dimensions() + j] = least;
    boxes_[(2 * node + 1) * dimensions() + j] = most;
  }
}

void PointTree::summarise(int threads) {
  climb(shape_.nodes(), threads, [&](Index node) {
    double total = 0;
    if (!shape_.is_leaf(node)) {
      total = totals_[2 * node] + totals_[2 * node + 1];
    } else if (const double* w = weights()) {
      for (Index i = shape_.first(node); i < shape_.end(node); ++i) total += w[i];
    } else {
      total = double(shape_.size(node));
    }
    totals_[node] = total;
    if (has_proxies(node)) project(node);
  });
}

void PointTree::project(Index node) {
  double* to = &proxies_[node * proxy_count_ * (dimensions() + 2)];
  for (Index j = 0, stride = 1; j < dimensions(); ++j, stride *= order_) {
    const double start = low(node)[j], width = high(node)[j] - start;
    for (Index done = 0; done < proxy_count_; done += stride * order_)
      for (const double t : abscissae_) to = std::fill_n(to, stride, start + width * t);
  }
  if (dimensions() == 1) sum_polynomials<1, 16>(*this, node, to);
  if (dimensions() == 2) sum_polynomials<2, kGridSide>(*this, node, to);
  if (dimensions() == 3) sum_polynomials<3, kGridSide>(*this, node, to);
  for (double* sums : {to, to + proxy_count_})
    transform_axes(sums, proxy_count_, order_, to_weights_.data());
}

double PointTree::distance(const Probe& probe, Index row) const {
  double squares = 0;
  for (Index j = 0; j < dimensions(); ++j) {
    const double side = (points_.column(j)[row] - probe.place[j]) * probe.stretch[j];
    squares += side * side;
  }
  return squares;
}

Index PointTree::nearest_row(const Probe& probe) const {
  if (dimensions() > 1) return FewNearest(*this, probe, 1).row;
  const Index row =
      std::min(count_below(points_.column(0), points_.rows, *probe.place), points_.rows - 1);
  return row - (row && distance(probe, row - 1) < distance(probe, row));
}

PointTree::Neighbours PointTree::neighbours(const Probe& probe, Index k,
                                            SearchScratch& scratch) const {
  if (dimensions() == 1 || k > kFew) return {nearest_row(probe), kth_distance(probe, k, scratch)};
  const FewNearest found(*this, probe, k);
  return {found.row, found.least[k]};
}

double PointTree::kth_distance(const Probe& probe, Index k, SearchScratch& scratch) const {
  if (dimensions() == 1) {  // slides a window of k rows until it is centred
    const double *x = points_.column(0), place = *probe.place;
    Index first = 0;
    for (Index last = points_.rows - k; first < last;) {
      const Index middle = (first + last) / 2;
      const bool right = place - x[middle] > x[middle + k] - place;
      first = right ? middle + 1 : first;
      last = right ? last : middle;
    }
    return std::max(distance(probe, first), distance(probe, first + k - 1));
  }

  // Each level of boxes narrows the shell in which the k-th row must lie.
  auto &frontier = scratch.frontier, &next = scratch.next;
  frontier.assign(1, bracket(probe, 1));
  double inner = 0, outer = kInfinity;
  const auto ranked = [&](Index rank, double SearchScratch::Bracket::* side) {
    scratch.distances.clear();
    for (const auto& box : frontier) scratch.distances.push_back(box.*side);
    const auto at = scratch.distances.begin() + std::min(rank, std::ssize(frontier)) - 1;
    std::nth_element(scratch.distances.begin(), at, scratch.distances.end());
    return *at;
  };
  for (int level = 0;; ++level) {
    const Index fewest = points_.rows >> level;  // a node has so many rows, or one more
    inner = std::max(inner, ranked(divide_up(k, fewest + 1), &SearchScratch::Bracket::near));
    outer = std::min(outer, ranked(divide_up(k, fewest), &SearchScratch::Bracket::far));
    if (inner >= outer) return outer;
    next.clear();
    scratch.distances.clear();
    for (const auto& box : frontier) {
      if (box.far < inner) {
        k -= shape_.size(box.node);
      } else if (box.near <= outer && level < shape_.depth) {
        for (Index child : {2 * box.node, 2 * box.node + 1}) next.push_back(bracket(probe, child));
      } else if (box.near <= outer) {
        append_distances(points_, probe, shape_.first(box.node), shape_.size(box.node),
                         scratch.distances);
      }
    }
    if (level == shape_.depth) break;
    std::swap(frontier, next);
  }
  return kth_least(scratch.distances, k, inner, outer);
}

}  // namespace linfast
