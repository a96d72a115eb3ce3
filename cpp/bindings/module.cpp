#include "bindings/common.hpp"

PYBIND11_MODULE(_linfast, module) {
  using namespace linfast::bindings;
  bind_runtime(module);
  bind_moments(module);
  bind_linear(module);
  bind_inference(module);
  bind_penalised(module);
  bind_wide(module);
  bind_many(module);
  bind_glm(module);
  bind_smoothers(module);
  bind_nonlinear(module);
}
