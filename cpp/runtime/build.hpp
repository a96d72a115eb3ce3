// What this copy of the core was compiled with.
#pragma once

namespace linfast {

const char* instruction_set();
const char* eigen_version();

}  // namespace linfast
