#pragma once

#include "trials/exposure/setting_checks.hpp"

namespace stackrig {

/// How a container's threads stand to what its file says of them. Nothing if it says nothing.
std::optional<SettingState> state_of_promise(const Promise& promise, const Threads& threads);

} // namespace stackrig
