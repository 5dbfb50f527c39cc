#include "layers/refused_calls.hpp"

#include "layers/filter_profile.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <map>
#include <numeric>
#include <sys/ioctl.h>

namespace stackrig {
namespace {

struct Samples {
    std::size_t argument;
    std::vector<std::uint64_t> values;
};

Samples numbers_below(std::uint64_t end, std::size_t argument) {
    Samples samples{argument, std::vector<std::uint64_t>(end)};
    std::iota(samples.values.begin(), samples.values.end(), 0);
    return samples;
}

Samples each_flag(std::size_t argument) {
    Samples samples{argument, {}};
    for (unsigned bit = 0; bit < 32; ++bit) {
        samples.values.push_back(std::uint64_t{1} << bit);
    }
    return samples;
}

/// The arguments that choose what a call does. Descriptors, PIDs and addresses are left out: an
/// engine's own filter checks other ones in each launch.
const std::multimap<std::string, Samples>& argument_samples() {
    static const std::multimap<std::string, Samples> samples{
        {"clone", each_flag(0)},
        {"unshare", each_flag(0)},
        {"setns", each_flag(1)},
        {"personality", each_flag(0)},
        {"socket", numbers_below(64, 0)},
        {"socket", {1, {}}},
        {"socket", {2, {}}},
        {"setsockopt", {2, {}}},
        {"fcntl", {1, {}}},
        {"socketpair", numbers_below(64, 0)},
        {"prctl", numbers_below(80, 0)},
        {"ptrace", numbers_below(32, 0)},
        {"keyctl", numbers_below(40, 0)},
        {"bpf", numbers_below(40, 0)},
        {"madvise", numbers_below(32, 2)},
        {"mmap", numbers_below(8, 2)},
        {"mprotect", numbers_below(8, 2)},
        {"pkey_mprotect", numbers_below(8, 2)},
        {"ioctl", {1, {TIOCSTI, TIOCLINUX, TIOCSETD}}},
    };
    return samples;
}

std::string qualified_name(const Call& call) {
    if (call.native) {
        return call.name;
    }
    const std::uint32_t native_arch = host_calls().front().audit_arch;
    return (call.audit_arch == native_arch ? "x32:" : "32-bit:") + call.name;
}

void add_arguments(const SeenFilters& filters, const Call& call, RefusedCalls& refused) {
    for (auto [at, end] = argument_samples().equal_range(call.name); at != end; ++at) {
        const std::size_t argument = at->second.argument;
        const auto name_of = [&](std::uint64_t value) {
            return fmt::format("{}(arg{}={:#x})", call.name, argument, value);
        };
        for (const std::uint32_t value :
             listed_values(filters, call, argument).value_or(std::set<std::uint32_t>{})) {
            refused.only_allowed.insert(name_of(value));
        }
        for (const std::uint64_t value : at->second.values) {
            Arguments arguments{};
            arguments.at(argument) = value;
            if (std::ranges::any_of(filters, [&](const auto& filter) {
                    return is_refused(filter->program, call, arguments);
                })) {
                refused.arguments.insert(name_of(value));
            }
        }
    }
}

RefusedCalls list_refused(const SeenFilters& filters) {
    RefusedCalls refused;
    if (filters.empty()) {
        return refused;
    }
    const CallSet always = refused_by_any(filters);
    const CallSet guarded = guarded_by_any(filters);
    for (std::size_t i = 0; i < host_calls().size(); ++i) {
        const Call& call = host_calls()[i];
        if (always[i]) {
            refused.always.insert(qualified_name(call));
        } else if (guarded[i]) {
            refused.by_argument.insert(qualified_name(call));
            if (call.native) {
                add_arguments(filters, call, refused);
            }
        }
    }
    return refused;
}

} // namespace

Interned<RefusedCalls> refused_calls(const SeenFilters& filters) {
    // Threads and launches mostly have the same filters, and the walks take a while.
    static std::map<SeenFilters, Interned<RefusedCalls>> known;
    constexpr std::size_t most_remembered = 64;
    if (known.size() > most_remembered) {
        known.clear();
    }
    auto& refused = known[filters];
    if (!refused) {
        refused.value = std::make_shared<const RefusedCalls>(list_refused(filters));
    }
    return refused;
}

} // namespace stackrig
