#include "models/grouped.hpp"

#include <bit>
#include <string>

#include "models/small_fits.hpp"
#include "runtime/parallel.hpp"
#include "runtime/resources.hpp"

namespace linfast {
namespace {

constexpr Index kLine = kCacheLine / sizeof(double);
constexpr Index kPageValues = 1 << 20;
constexpr Index kThreadWork = 1 << 16;  // values to update that pay for another thread

}  // namespace

Groups::Groups(Index predictors, Index targets)
    : columns_(predictors, targets),
      layout_(std::make_shared<RunningSums>(columns_)),
      stride_(round_up(layout_->length(), kLine)),
      page_bits_(std::countr_zero(std::bit_floor<std::size_t>(kPageValues / stride_))) {}

void Groups::grow(Index groups, int threads) {
  if (groups <= size_) return;
  const Index pages = ((groups - 1) >> page_bits_) + 1, first = size_ >> page_bits_;
  if (pages > std::max<Index>(std::ssize(pages_), 8))
    require_memory(static_cast<double>(groups * stride_) * sizeof(double),
                   "The sums of " + std::to_string(groups) + " groups");
  while (std::ssize(pages_) < pages)
    pages_.push_back(std::make_unique<Buffer<double>>(stride_ << page_bits_));
  parallel_for(pages - first, threads, [&](Index item, int) {
    const Index from = std::max(size_, (first + item) << page_bits_);
    const Index to = std::min(groups, (first + item + 1) << page_bits_);
    std::fill_n(sums(from), (to - from) * stride_, 0.0);
  });
  size_ = groups;
}

void Groups::add(const Batch& batch, const std::int32_t* codes, Index groups, int threads) {
  columns_.admit(batch);
  grow(groups, threads);
  const Index step = Records::slab_rows(columns_);
  for (Index row = 0; row < batch.rows; row += step) {
    dropped_ += slab_.read(columns_, batch, row, std::min(step, batch.rows - row), threads);
    add_slab(codes + row, threads);
    check_interrupt();
  }
}

// The groups are dealt to the threads in turn. Each thread picks out its rows a run at a time, and
// so knows which sums to fetch ahead.
void Groups::add_slab(const std::int32_t* codes, int threads) {
  constexpr Index kRun = 2048, kDeal = 1024, kMostAhead = 12;
  const Index rows = slab_.size();
  const Index owners = std::clamp<Index>(rows * stride_ / kThreadWork, 1, threads);
  const bool cached = size_ * stride_ < 1 << 15;
  const Index ahead = std::clamp<Index>(1024 / stride_, 1, kMostAhead);
  const Index fetched = cached ? 0 : std::min<Index>(stride_, 1024);
  const RunningSums& layout = *layout_;

  parallel_for(owners, threads, [&](Index owner, int) {
    bool owns[kDeal] = {};
    for (Index k = owner; k < kDeal; k += owners) owns[k] = true;
    std::int32_t picked[kRun + kMostAhead];
    for (Index first = 0; first < rows; first += kRun) {
      Index count = 0;
      for (Index row = first, end = std::min(first + kRun, rows); row < end; ++row) {
        picked[count] = static_cast<std::int32_t>(row);
        count += owns[codes[row] & (kDeal - 1)] & (codes[row] >= 0);
      }
      if (count) std::fill_n(picked + count, ahead, picked[count - 1]);
      for (Index k = 0; k < count; ++k) {
        const double* later = sums(codes[picked[k + ahead]]);
        for (Index i = 0; i < fetched; i += kLine) __builtin_prefetch(later + i, 1);
        __builtin_prefetch(slab_[picked[k + ahead]]);
        layout.add(sums(codes[picked[k]]), slab_[picked[k]]);
      }
    }
  });
}

Index Groups::sums_per_group() const { return layout_->portable_length(); }

void Groups::write_sums(double* out) const {
  for (Index group = 0; group < size_; ++group)
    layout_->to_portable(sums(group), out + group * sums_per_group());
}

void Groups::absorb(const Part& part, const std::int32_t* codes, Index groups, int threads) {
  grow(groups, threads);
  dropped_ += part.dropped;
  for (Index j = 0; j < columns_.count(); ++j)
    columns_.roundoff[j] = std::max(columns_.roundoff[j], part.roundoff[j]);
  Buffer<double> theirs(stride_);
  for (Index group = 0; group * sums_per_group() < std::ssize(part.sums); ++group) {
    layout_->from_portable(&part.sums[group * sums_per_group()], theirs.data());
    layout_->merge(sums(codes[group]), theirs.data());
  }
}

void Groups::solve(std::span<const Index> order, const FitTable& table, int threads) const {
  constexpr Index kAhead = 8;
  const Index count = std::ssize(order), step = round_up((1 << 17) / stride_ + 1, kLanes);
  parallel_for(divide_up(count, step), threads, [&](Index task, int) {
    SmallFits fits(columns_, *layout_, 1, table);
    for (Index fit = task * step; fit < std::min(count, (task + 1) * step); ++fit) {
      const double* later = sums(order[std::min(fit + kAhead, count - 1)]);
      for (Index i = 0; i < std::min<Index>(stride_, 128); i += kLine)
        __builtin_prefetch(later + i);
      fits.add(fit, sums(order[fit]));
    }
    fits.flush();
  });
}

void predict_groups(const Batch& batch, const std::int32_t* codes, Index predictors, Index targets,
                    bool intercept, const double* coef, const double* anchors, int threads,
                    double* out) {
  constexpr Index kRun = 2048;
  const Columns columns(predictors, 0);
  const auto predict = [&](const double* record, Index group, Index t) {
    if (group < 0 || record[columns.scale()] == 0) return std::nan("");
    const double* slopes = coef + (group * (predictors + intercept) + intercept) * targets + t;
    const double* anchor = anchors + group * (predictors + targets);
    const double* residues =
        record[columns.has_residues()] != 0 ? record + columns.record_length : nullptr;
    double change = 0;
    for (Index j = 0; j < predictors; ++j)
      change += slopes[j * targets] * ((record[j] - anchor[j]) + (residues ? residues[j] : 0));
    return anchor[predictors + t] + change;
  };
  std::vector<Records> seats(threads);
  parallel_for(divide_up(batch.rows, kRun), threads, [&](Index run, int seat) {
    Records& records = seats[seat];
    const Index first = run * kRun;
    records.read(columns, batch, first, std::min(kRun, batch.rows - first), 1);
    for (Index i = 0; i < records.size(); ++i)
      for (Index t = 0; t < targets; ++t)
        out[(first + i) * targets + t] = predict(records[i], codes[first + i], t);
  });
}

}  // namespace linfast
