#include "runtime/build.hpp"

namespace linfast {

const char* instruction_set() { return LINFAST_ISA; }
const char* eigen_version() { return LINFAST_EIGEN_VERSION; }

}  // namespace linfast
