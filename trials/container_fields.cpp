#include "trials/container_fields.hpp"

#include "layers/capabilities.hpp"
#include "layers/layer.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// The ID as the thread itself sees it.
std::string id_inside(std::uint32_t id, const std::vector<IdRange>& map, int depth) {
    for (const IdRange& range : depth == 0 ? std::vector<IdRange>{} : map) {
        if (id >= range.outside && id - range.outside < range.count) {
            return std::to_string(id - range.outside + range.inside);
        }
    }
    return std::to_string(id);
}

/// What the thread has in its place. Empty if it keeps the promise, and nothing if that is unknown.
std::optional<std::string> breach_by(const Thread& thread, const Promise& promise) {
    const bool of_group = promise.kind == Promise::Kind::gid;
    switch (promise.kind) {
    case Promise::Kind::read_only_root:
        if (thread.mounts && has(thread.mounts->writable, "/")) {
            return "a root that can be written";
        }
        return thread.mounts && has(thread.mounts->read_only, "/") ? std::optional<std::string>("")
                                                                   : std::nullopt;
    case Promise::Kind::own_namespace:
        if (!thread.own) {
            return std::nullopt;
        }
        return has(thread.own->namespaces, promise.value)
                   ? ""
                   : "the host's " + promise.value + " namespace";
    case Promise::Kind::unprivileged: {
        // No engine gives a container both unless it is privileged, or is told to.
        const CapabilitySet both =
            capability_named("SYS_RAWIO").value() | capability_named("SYS_ADMIN").value();
        return (thread.capabilities.reachable() & both) == both
                   ? "the capabilities of a privileged container"
                   : "";
    }
    case Promise::Kind::selinux_level:
        if (!layer(LayerId::selinux).host_supports()) {
            return "no level, since this host does not enforce SELinux";
        }
        return thread.selinux.context.ends_with(":" + promise.value)
                   ? ""
                   : "the context " + thread.selinux.context;
    case Promise::Kind::uid:
    case Promise::Kind::gid:
    case Promise::Kind::not_root:
        for (const std::uint32_t id : of_group ? thread.ids.gids : thread.ids.uids) {
            const std::string inside = id_inside(
                id, of_group ? thread.user_ns.gid_map : thread.user_ns.map, thread.user_ns.depth);
            if (promise.kind == Promise::Kind::not_root ? inside == "0" : inside != promise.value) {
                return fmt::format("the {} ID {}", of_group ? "group" : "user", inside);
            }
        }
        return "";
    case Promise::Kind::none:
        break;
    }
    return std::nullopt;
}

} // namespace

std::optional<SettingState> state_of_promise(const Promise& promise, const Threads& threads) {
    if (promise.kind == Promise::Kind::none) {
        return std::nullopt;
    }
    using State = SettingState::Kind;
    SettingState state{threads.empty() ? State::unknown : State::met, {}, Proof::read};
    for (const Thread& thread : threads) {
        const auto breach = breach_by(thread, promise);
        if (!breach) {
            state.kind = std::max(state.kind, State::unknown);
        } else if (!breach->empty()) {
            state.kind = State::missed;
            add_once(state.evidence, *breach);
        }
    }
    return state;
}

} // namespace stackrig
