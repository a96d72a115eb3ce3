#pragma once

#include "moments/batch.hpp"
#include "moments/moments.hpp"

namespace linfast {

// The moments of the rows so far and of the batch. Reads the batch in plain sums where the result
// is well conditioned, and otherwise in extended sums. Throws DataError for a faulty row.
Moments accumulate(const Moments& so_far, const Batch& batch, int threads);

}  // namespace linfast
