// The judgement of where a descent stopped.
#pragma once

#include "nonlinear/descent.hpp"

namespace linfast::nonlinear {

// All but `saddle`. `exhausted` says that the descent ran out of iterations.
Failure failure_at(const Tangent& tangent, bool exhausted);

// A lower point near a stationary one, if that is a saddle or a maximum. J'J cannot tell.
std::optional<Point> way_down(const Tangent& tangent);

}  // namespace linfast::nonlinear
