#pragma once

#include "host/text.hpp"

#include <functional>

namespace stackrig {

/// A subset of `candidates` that is enough, and from which none can be left out. All of them
/// together must be enough. It asks about 2k log(n/k) times to find k of n (Junker's QuickXplain).
Strings least_enough(const Strings& candidates, const std::function<bool(const Strings&)>& enough);

/// The same, for candidates of which most are needed. It asks once for each.
Strings least_of_likely(const Strings& candidates,
                        const std::function<bool(const Strings&)>& enough);

} // namespace stackrig
