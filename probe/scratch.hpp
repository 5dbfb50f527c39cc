// A probe's temporary directory. The parent has it removed, since the child may be killed.
#pragma once

#include "probe/report.hpp"

namespace probe {

// The only names that a probe may make there.
inline constexpr const char* first_file = "a";
inline constexpr const char* second_file = "b";
inline constexpr const char* third_file = "c";

// Makes the directory and changes into it. With no parent, it takes the first usual one that works.
Result enter_scratch(const char* only_parent = nullptr);
void remove_scratch(const char* directory);

} // namespace probe
