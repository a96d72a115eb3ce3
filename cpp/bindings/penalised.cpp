// Fold moments, penalised fits and subset searches.
#include "models/penalised.hpp"

#include "bindings/common.hpp"
#include "models/selection.hpp"
#include "moments/accumulate.hpp"

namespace linfast::bindings {
namespace {

// From a linfast._models.penalised.Penalty.
Penalty to_penalty(const py::tuple& parts) {
  return {parts[0].cast<bool>(), parts[1].cast<bool>(), parts[2].cast<double>(),
          parts[3].cast<double>(), parts[4].cast<Index>()};
}

Moments accumulate_runs(const Moments* so_far, const py::tuple& chunk, const Array<Index>& runs,
                        int threads) {
  Batch batch = to_batch(chunk);
  batch.runs.assign(runs.data(), runs.data() + runs.size());
  require(runs.size() > 0 &&
          std::ranges::all_of(batch.runs, [&](Index row) { return 0 <= row && row < batch.rows; }));
  const Moments start = so_far ? *so_far : Moments(batch.predictors(), batch.targets);
  return compute(threads, [&](int count) { return accumulate(start, batch, count); });
}

// The path on all the rows, and its errors when trained and tested on each pair.
py::tuple paths_of(const Moments& all, const std::vector<std::pair<Moments, Moments>>& pairs,
                   const py::tuple& parts, const std::vector<double>& strengths, int threads) {
  const Penalty penalty = to_penalty(parts);
  std::vector<Split> splits;
  for (const auto& [training, held_out] : pairs) splits.push_back({training, held_out});
  const std::vector<Path> paths = compute(
      threads, [&](int count) { return fit_paths(all, splits, penalty, strengths, count); });
  std::vector<double> errors;
  for (const Path& path : paths)
    errors.insert(errors.end(), path.errors.begin(), path.errors.end());
  return py::make_tuple(to_array(paths[0].slopes), to_array(errors), to_array(paths[0].gaps),
                        paths[0].sweeps, std::ranges::all_of(paths, &Path::converged));
}

py::list search(const Moments& moments, const std::vector<Index>& sizes, int method, bool intercept,
                Index max_groups, Index max_columns, double charge, int threads) {
  const SearchOptions options{static_cast<Search>(method), intercept, max_groups, max_columns,
                              charge};
  py::list found;
  for (const Subset& subset :
       compute(threads, [&](int count) { return search_subsets(moments, sizes, options, count); }))
    found.append(py::make_tuple(subset.groups, subset.columns, subset.rss));
  return found;
}

}  // namespace

void bind_penalised(py::module_& module) {
  module.attr("RUN_ROWS") = Batch::kRunRows;
  module.attr("MAX_BEST_TERMS") = kMaxBestGroups;
  module.def("accumulate_runs", accumulate_runs);
  module.def("require_room_for_folds", [](Index folds, Index columns) {
    constexpr double kBytesPerEntry = 32;  // a fold's own, its training and its partial sums
    const auto side = static_cast<double>(columns);
    require_memory(kBytesPerEntry * static_cast<double>(folds) * side * side,
                   std::to_string(folds) + " folds of " + std::to_string(columns) + " columns");
  });
  module.def("default_strengths", [](const Moments& moments, const py::tuple& penalty) {
    return to_array(default_strengths(moments, to_penalty(penalty)));
  });
  module.def("penalised_paths", paths_of);
  module.def(
      "ridge", [](const Moments& moments, const py::tuple& parts, double strength, int threads) {
        const Penalty penalty = to_penalty(parts);
        return compute(threads,
                       [&](int count) { return fit_ridge(moments, penalty, strength, count); });
      });
  module.def("model_with_slopes",
             [](const Moments& moments, bool intercept, const Doubles& slopes) {
               require(slopes.size() == moments.predictors * moments.targets);
               return model_with_slopes(moments, intercept, slopes.data());
             });
  module.def("squared_errors", [](const LinearModel& model, const Moments& moments) {
    require(moments.centred && model.predictors() == moments.predictors &&
            model.targets() == moments.targets);
    std::vector<double> errors;
    for (Index t = 0; t < model.targets(); ++t) errors.push_back(squared_error(model, t, moments));
    return py::make_tuple(to_array(errors), moments.weight.hi);
  });
  module.def("search_subsets", search);
}

}  // namespace linfast::bindings
