#include "layers/layer.hpp"

#include "layers/capabilities.hpp"
#include "layers/filter_profile.hpp"

#include <fmt/format.h>

namespace stackrig {

namespace {

std::string filters_text(const Posture::Seccomp& seccomp) {
    if (seccomp.filters == 0) {
        return seccomp.is_strict() ? "strict mode" : "no filter";
    }
    const std::string text =
        fmt::format("{} filter{}", seccomp.filters, seccomp.filters == 1 ? "" : "s");
    return seccomp.refused
               ? fmt::format("{}, refusing {} syscalls", text,
                             std::ranges::count_if(seccomp.refused->always, is_native_call))
               : text;
}

std::string user_ns_text(const Posture& posture) {
    if (posture.user_ns.depth == 0) {
        return "the host's namespace";
    }
    Strings ranges = mapped(posture.user_ns.map, [&](const IdRange& range) {
        return fmt::format("{}->{} x{}", range.inside, range.outside, range.count);
    });
    const bool with_group = posture.ids.in_roots_group() || posture.user_ns.maps_roots_group();
    const char* kept = posture.ids.is_root() ? ", and the IDs of host root" : ", and root's group";
    return fmt::format(
        "depth {}, map {}{}", posture.user_ns.depth, ranges.empty() ? "none" : join(ranges, ", "),
        !posture.user_ns.maps_host_root() && (posture.ids.is_root() || with_group) ? kept : "");
}

} // namespace

std::string posture_text(LayerId layer, const Thread& thread) {
    switch (layer) {
    case LayerId::seccomp:
        return filters_text(thread.seccomp);
    case LayerId::apparmor:
        return thread.apparmor.label;
    case LayerId::selinux:
        return thread.selinux.context + (thread.selinux.confines ? "" : " (confines nothing)");
    case LayerId::user_ns:
        return user_ns_text(thread);
    case LayerId::cap_drop:
        return fmt::format("{} of {} capabilities (bounding {:x}, effective {:x})",
                           capability_numbers(thread.capabilities.reachable()).size(),
                           capability_numbers(all_capabilities()).size(),
                           thread.capabilities.bounding, thread.capabilities.effective);
    case LayerId::no_new_privs:
        return thread.no_new_privs ? "set" : "not set";
    case LayerId::pids_max:
        return thread.pids
                   ? fmt::format("{}, on {}", thread.pids->max, thread.pids->cgroup.string())
                   : "no limit";
    case LayerId::settings:
        break;
    }
    return {};
}

const Layer& layer(LayerId id) {
    static const std::array<const Layer*, std::variant_size_v<Rule>> layers{
        &seccomp_layer(),  &apparmor_layer(),     &selinux_layer(),  &user_ns_layer(),
        &cap_drop_layer(), &no_new_privs_layer(), &pids_max_layer(), &settings_layer()};
    return *layers.at(static_cast<std::size_t>(id));
}

} // namespace stackrig
