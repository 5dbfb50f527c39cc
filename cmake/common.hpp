#pragma once

// The headers that nearly every unit reads, compiled once. Each file still includes what it uses.
#include <algorithm>
#include <array>
#include <bitset>
#include <charconv>
#include <chrono>
#include <filesystem>
#include <fmt/format.h>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tl/expected.hpp>
#include <variant>
#include <vector>
