#include "moments/batch.hpp"

#include <numeric>
#include <stdexcept>

#include "kernels/expansion.hpp"

namespace linfast {
namespace {

void skip_rows(Block& block, Index rows) {
  if (block.expansion) {
    auto later = std::make_shared<Expansion>(*block.expansion);
    for (Block& input : later->inputs) skip_rows(input, rows);
    block.expansion = std::move(later);
  } else {
    block.data = block.at(rows, 0);
    block.mask.offset += rows * block.mask.row_stride;
  }
}

}  // namespace

Batch slice(Batch batch, Index first_row, Index rows) {
  batch.rows = rows;
  for (Block& block : batch.blocks) skip_rows(block, first_row);
  if (batch.weights) skip_rows(*batch.weights, first_row);
  for (Term& term : batch.terms) {
    term.codes += first_row;
    if (term.values) skip_rows(*term.values, first_row);
  }
  return batch;
}

std::vector<Index> layout_of(const Batch& batch, Index model_columns) {
  std::vector<Index> layout = batch.layout;
  Index sources = batch.predictors();
  for (const Term& term : batch.terms) sources += term.levels;
  if (layout.empty() && batch.terms.empty()) {
    layout.resize(model_columns);
    std::iota(layout.begin(), layout.end(), 0);
  }
  const auto dense_end = layout.begin() + std::min(batch.predictors(), std::ssize(layout));
  if (std::ssize(layout) != sources ||
      std::ranges::any_of(layout, [&](Index j) { return j >= model_columns; }) ||
      std::any_of(layout.begin(), dense_end, [](Index j) { return j < 0; }))
    throw std::invalid_argument("the batch has other columns than the model");
  return layout;
}

}  // namespace linfast
