// A k-d tree of training rows: it finds neighbours, and stands in for many rows with a few.
#pragma once

#include <array>

#include "smoothers/point_order.hpp"

namespace linfast {

using Place = std::array<double, kMaxDimensions>;

// Distances are from `place`, with each side times its `stretch`, and are squared.
struct Probe {
  const double *place, *stretch;
};

// What one thread needs for searches, kept so that they do not allocate.
struct alignas(2 * kCacheLine) SearchScratch {
  struct Bracket {
    double near, far;
    Index node;
  };
  std::vector<Bracket> frontier, next;
  std::vector<double> distances;
  std::vector<Index> leaves, proxied;
};

class PointTree {
 public:
  static constexpr int kGridSide = 8;  // proxies along each of two or three axes

  // The points must be in_tree_order.
  PointTree(Points ordered, int threads);

  // Gives the rows other weights than their own.
  void reweigh(Buffer<double> weights, int threads);

  const Points& points() const { return points_; }
  const TreeShape& shape() const { return shape_; }
  Index dimensions() const { return points_.dimensions; }
  const double* low(Index node) const { return &boxes_[2 * node * dimensions()]; }
  const double* high(Index node) const { return low(node) + dimensions(); }

  Place place(Index row) const {
    Place found;
    for (Index j = 0; j < dimensions(); ++j) found[j] = points_.column(j)[row];
    return found;
  }

  // The weights in use, or null if all are one.
  const double* weights() const {
    return reweighed_.size() ? reweighed_.data() : points_.weights();
  }
  double weight(Index node) const { return totals_[node]; }

  // A node's proxies are a Chebyshev grid on its box, weighted so that any polynomial of low degree
  // has the same sum over them as over its rows. Columns of proxy_count() values: X, w y and w.
  Index proxy_count() const { return proxy_count_; }
  const double* abscissae() const { return abscissae_.data(); }  // of the grid, in [0, 1]
  bool has_proxies(Index node) const { return node < proxied_nodes_; }
  const double* proxies(Index node) const {
    return &proxies_[node * proxy_count_ * (dimensions() + 2)];
  }

  // These round alike, so a row is never nearer or farther than its box.
  double distance(const Probe& probe, Index row) const;
  SearchScratch::Bracket bracket(const Probe& probe, Index node) const {
    SearchScratch::Bracket found{0, 0, node};
    for (Index j = 0; j < dimensions(); ++j) {
      const double below = (low(node)[j] - probe.place[j]) * probe.stretch[j];
      const double above = (probe.place[j] - high(node)[j]) * probe.stretch[j];
      const double near = std::max(std::max(below, above), 0.0), far = std::min(below, above);
      found.near += near * near;
      found.far += far * far;
    }
    return found;
  }

  Index nearest_row(const Probe& probe) const;

  struct Neighbours {
    Index nearest;
    double radius;  // the distance of the last
  };
  Neighbours neighbours(const Probe& probe, Index k, SearchScratch& scratch) const;

 private:
  double kth_distance(const Probe& probe, Index k, SearchScratch& scratch) const;
  void bound(Index node);
  void summarise(int threads);
  void project(Index node);

  Points points_;
  TreeShape shape_;
  Buffer<double> reweighed_, boxes_, totals_, proxies_;
  Index order_ = 0, proxy_count_ = 0, proxied_nodes_ = 0;
  std::vector<double> abscissae_, to_weights_;
};

// Multiplies a tensor with `size` entries, `order` on each axis, by a matrix along every axis.
template <class T>
void transform_axes(T* tensor, Index size, Index order, const double* matrix) {
  for (Index stride = 1; stride < size; stride *= order) {
    for (Index block = 0; block < size; block += stride * order) {
      for (T* line = tensor + block; line < tensor + block + stride; ++line) {
        T result[16];
        for (Index i = 0; i < order; ++i) result[i] = line[0] * matrix[i];
        for (Index k = 1; k < order; ++k)
          for (Index i = 0; i < order; ++i)
            result[i] = result[i] + line[k * stride] * matrix[k * order + i];
        for (Index i = 0; i < order; ++i) line[i * stride] = result[i];
      }
    }
  }
}

}  // namespace linfast
