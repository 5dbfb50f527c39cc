#include "layers/comparison.hpp"

#include "layers/capabilities.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <functional>
#include <iterator>

namespace stackrig {
namespace {

using Aspect = Difference::Aspect;
using Direction = Difference::Direction;

template <typename Names, typename Others>
Strings except(const Names& names, const Others& others) {
    return filtered(Strings(names.begin(), names.end()), [&](const std::string& name) {
        if constexpr (requires { others.contains(name); }) {
            return !others.contains(name);
        } else {
            return !has(others, name);
        }
    });
}

/// "0", or "1000/0" where a thread's real, effective, saved and file system IDs differ.
std::string ids_text(const std::vector<std::uint32_t>& ids, const char* separator = "/") {
    return join(distinct(ids, [&](std::uint32_t id) { return std::to_string(id); }), separator);
}

std::string groups_text(const Posture::Ids& ids) {
    return ids_text(ids.gids) + (ids.groups.empty() ? "" : "+" + ids_text(ids.groups, ","));
}

/// Whether any of the real, effective, saved and file system IDs has become 0.
bool any_became_root(const std::vector<std::uint32_t>& before,
                     const std::vector<std::uint32_t>& after) {
    return !std::ranges::equal(before, after, [](std::uint32_t old, std::uint32_t now) {
        return old == 0 || now != 0;
    }) && before.size() == after.size();
}

/// Root of a user namespace owns what the rest of its sandbox keeps from other users.
bool is_root_inside(const Posture& thread) {
    return std::ranges::any_of(thread.user_ns.map, [&](const IdRange& range) {
        return range.inside == 0 && has(thread.ids.uids, range.outside);
    });
}

std::string map_text(const Posture::UserNs& space) {
    Strings ranges = mapped(space.map, [&](const IdRange& range) {
        return fmt::format("{}:{}:{}", range.inside, range.outside, range.count);
    });
    return join(ranges, ",");
}

/// What has come onto a list of allowed values. "any" stands for a list that has gone.
Strings newly_allowed(const RefusedCalls& before, const RefusedCalls& after) {
    const auto list_of = [](const std::string& value) {
        return value.substr(0, value.find('=') + 1);
    };
    const auto lists_in = [&](const RefusedCalls& calls) {
        Syscalls lists;
        std::ranges::transform(calls.only_allowed, std::inserter(lists, lists.end()), list_of);
        return lists;
    };
    const Syscalls old_lists = lists_in(before);
    Strings values = except(after.only_allowed, before.only_allowed);
    std::erase_if(values,
                  [&](const std::string& value) { return !old_lists.contains(list_of(value)); });
    for (const std::string& list : except(old_lists, lists_in(after))) {
        values.push_back(list + "any)");
    }
    return values;
}

void compare_filters(const Posture::Seccomp& before, const Posture::Seccomp& after,
                     const std::function<void(Aspect, Strings)>& lost) {
    // Strict mode allows less than any filter that an engine could run under.
    if (after.is_strict() || (before == after)) {
        return;
    }
    if (before.is_strict() || !before.refused || !after.refused) {
        if (before.is_strict() || after.filters < before.filters) {
            lost(Aspect::filters, {std::to_string(before.filters), std::to_string(after.filters)});
        }
        return;
    }
    const Syscalls& refused = after.refused->always;
    lost(Aspect::syscalls, except(before.refused->always, refused));
    lost(Aspect::argument_checks,
         except(except(before.refused->by_argument, refused), after.refused->by_argument));
    Strings freed = except(before.refused->arguments, after.refused->arguments);
    for (const std::string& value : newly_allowed(*before.refused.value, *after.refused.value)) {
        add_once(freed, value);
    }
    std::erase_if(freed, [&](const std::string& sample) {
        return !after.refused->by_argument.contains(sample.substr(0, sample.find('(')));
    });
    lost(Aspect::arguments, freed);
}

using NoteLoss = std::function<void(Aspect, Strings)>;

/// The keys that both have, and whose value has become `worse`.
template <typename Map, typename Worse>
Strings keys_worse_in(const Map& before, const Map& after, const Worse& worse) {
    Strings keys;
    for (const auto& [key, old] : before) {
        if (const auto now = after.find(key); now != after.end() && worse(key, old, now->second)) {
            add_once(keys, split(key).at(0));
        }
    }
    return keys;
}

/// Returns the paths that have lost a guard.
Strings compare_surroundings(const Posture& before, const Posture& after, const NoteLoss& lost) {
    if (!before.around || !after.around || before.around == after.around) {
        return {};
    }
    const MountLosses mounts = mount_losses(before.around->mounts, after.around->mounts);
    lost(Aspect::host_paths, mounts.reached);
    lost(Aspect::mount_options, mounts.options);
    lost(Aspect::held_namespaces,
         filtered(
             except(after.around->held_namespaces, before.around->held_namespaces),
             [&](const auto& name) { return before.own && has(before.own->namespaces, name); }));
    lost(Aspect::descriptors, except(after.around->descriptors, before.around->descriptors));
    const auto raised = [](const Surroundings& from, const Surroundings& to) {
        return keys_worse_in(
            from.limits, to.limits,
            [](const auto&, std::uint64_t old, std::uint64_t now) { return now > old; });
    };
    Strings limits = raised(*before.around.value, *after.around.value);
    for (const auto& [name, most] : before.around->limits) {
        // A folder on a disk, in the place of a tmpfs, has no size to compare.
        const MountView* now =
            name.ends_with(":size") && most >= 0 && !after.around->limits.contains(name)
                ? first_with(after.around->mounts, name.substr(0, name.rfind(':')),
                             &MountView::point)
                : nullptr;
        if (now != nullptr && now->source.empty() && !has(now->guards, "ro") &&
            !has(now->guards, began_empty)) {
            limits.push_back(name);
        }
    }
    // An engine may trade its place as the first to be killed for a limit on memory.
    if (has(raised(*after.around.value, *before.around.value), "memory.max")) {
        std::erase(limits, "oom-protection");
    }
    lost(Aspect::limits, limits);
    if (before.around->devices && after.around->devices) {
        lost(Aspect::devices, devices_opened(*before.around->devices, *after.around->devices));
    }
    return mounts.unguarded;
}

bool is_mitigation(const std::string& fact) {
    return starts_with_any(fact, {"Speculation", "securebit-", "address-randomisation", "own-",
                                  "die-with-parent", "deny-write-execute", "no-network", "pin:"});
}

bool is_of_the_guest(const std::string& fact) {
    return fact.starts_with("guest:");
}

void compare_facts(const Posture& before, const Posture& after, const NoteLoss& lost) {
    using Text = const std::string&;
    const auto is_exposed = [](Text state) {
        return state.ends_with("enabled") || state == "unset" ||
               (contains(state, "vulnerable") && !contains(state, "not"));
    };
    lost(Aspect::mitigations,
         keys_worse_in(before.facts, after.facts, [&](Text key, Text old, Text now) {
             return is_mitigation(key) && is_exposed(now) && !is_exposed(old);
         }));
    lost(Aspect::guests_powers,
         keys_worse_in(before.facts, after.facts, [](Text key, Text old, Text now) {
             const auto bits = [](Text mask) {
                 return parse_number<std::uint64_t>(mask, 16).value_or(0);
             };
             return is_of_the_guest(key) && (bits(now) & ~bits(old)) != 0;
         }));
    if (before.facts.contains("Umask") && after.facts.contains("Umask")) {
        const Strings masks{before.facts.at("Umask"), after.facts.at("Umask")};
        const auto bits = [](Text mask) { return parse_number<unsigned>(mask, 8).value_or(0); };
        // A service's group is its own, so only what every user may do counts.
        if ((bits(masks[0]) & ~bits(masks[1]) & 07U) != 0) {
            lost(Aspect::umask, masks);
        }
    }
    const auto goes = [&](Text key, const char* from, const char* to) {
        return before.facts.contains(key) && before.facts.at(key) == from &&
               after.facts.contains(key) && after.facts.at(key) == to;
    };
    if (goes("Root", "top", "chroot")) {
        lost(Aspect::root_directory, {"chroot"});
    }
    if (goes("Cgroup", "own", "shared")) {
        lost(Aspect::limits, {"cgroup-limit"});
    }
    if (before.landlock_layers && after.landlock_layers &&
        after.landlock_layers < before.landlock_layers) {
        lost(Aspect::landlock,
             {std::to_string(*before.landlock_layers), std::to_string(*after.landlock_layers)});
    }
}

/// CAP_DAC_OVERRIDE can do all that CAP_DAC_READ_SEARCH can, but to open a file by its handle.
Posture::Capabilities with_lesser_capabilities(Posture::Capabilities had, const Posture& now) {
    const CapabilitySet greater = capability_named("DAC_OVERRIDE").value();
    // The filters of a process that has ended are not read, and are those of one that has not.
    if (now.seccomp.refused ? now.seccomp.refused->always.contains("open_by_handle_at")
                            : now.seccomp.filters > 0) {
        for (CapabilitySet* set : {&had.bounding, &had.permitted, &had.effective}) {
            *set |= (*set & greater) != 0 ? capability_named("DAC_READ_SEARCH").value() : 0;
        }
    }
    return had;
}

/// What is gained one way is lost the other, so this one list of rules serves both.
Differences protection_lost(const Posture& before, const Posture& after) {
    Differences losses;
    const auto lost = [&](Aspect aspect, Strings values) {
        Difference loss{aspect, Direction::lost, std::move(values)};
        if (!loss.is_a_set() || !loss.values.empty()) {
            losses.push_back(std::move(loss));
        }
    };
    const auto read = [&](LayerId id) { return before.was_read(id) && after.was_read(id); };
    if (read(LayerId::cap_drop)) {
        const Posture::Capabilities old = with_lesser_capabilities(before.capabilities, after);
        Posture::Capabilities now = after.capabilities;
        // systemd leaves two in this set of any user whose unit has a filter. Under the flag, no
        // program's file can turn them into more.
        now.inheritable &= after.no_new_privs ? now.permitted : now.inheritable;
        lost(Aspect::bounding_set, capability_names(~old.bounding, now.bounding));
        lost(Aspect::held_capabilities,
             capability_names((now.held() & ~old.held()) | (now.permitted & ~old.permitted)));
    }
    if (read(LayerId::seccomp)) {
        compare_filters(before.seccomp, after.seccomp, lost);
    }
    if (read(LayerId::no_new_privs) && before.no_new_privs && !after.no_new_privs) {
        lost(Aspect::no_new_privs, {});
    }
    if (read(LayerId::apparmor) && before.apparmor.confines() && !after.apparmor.confines()) {
        lost(Aspect::apparmor, {before.apparmor.label, after.apparmor.label});
    }
    if (read(LayerId::selinux) && before.selinux.confines && !after.selinux.confines) {
        lost(Aspect::selinux, {before.selinux.type, after.selinux.type});
    }
    if (read(LayerId::pids_max) && before.pids_max &&
        (!after.pids_max || after.pids_max > before.pids_max)) {
        lost(Aspect::pids_max, {std::to_string(*before.pids_max),
                                after.pids_max ? std::to_string(*after.pids_max) : "none"});
    }
    if (any_became_root(before.ids.uids, after.ids.uids) ||
        (!before.ids.is_root() && !is_root_inside(before) && is_root_inside(after) &&
         before.ids.uids != after.ids.uids)) {
        lost(Aspect::uid, {ids_text(before.ids.uids), ids_text(after.ids.uids)});
    }
    if (!before.ids.in_roots_group()
            ? after.ids.in_roots_group()
            : !has(before.ids.groups, 0U) && any_became_root(before.ids.gids, after.ids.gids)) {
        lost(Aspect::gid, {groups_text(before.ids), groups_text(after.ids)});
    }
    if (before.user_ns.depth > 0 && after.user_ns.depth > 0 && !before.ids.is_root() &&
        !before.user_ns.maps_host_root() && after.user_ns.maps_host_root()) {
        lost(Aspect::id_map, {map_text(before.user_ns), map_text(after.user_ns)});
    }
    if (before.has_guest && !after.has_guest) {
        lost(Aspect::guest, {});
    }
    if (before.own && after.own) {
        Strings shared = except(before.own->namespaces, after.own->namespaces);
        // An outer user namespace locks the mounts made in it, even if no process is left there.
        if (read(LayerId::user_ns) && after.user_ns.depth > 0 &&
            after.user_ns.depth < before.user_ns.depth) {
            add_once(shared, std::string("inner user"));
        }
        lost(Aspect::namespaces, shared);
        if (before.own->root_directory && !after.own->root_directory) {
            lost(Aspect::root_directory, {});
        }
    }
    // Another user comes with a group of its own. The rest give nothing to one who could open any
    // file.
    const bool is_same_user = before.ids.uids == after.ids.uids;
    if (before.user_ns == after.user_ns &&
        (is_same_user ||
         (before.ids.is_root() && read(LayerId::cap_drop) &&
          (before.capabilities.permitted & capability_named("DAC_OVERRIDE").value()) == 0))) {
        // To leave root's group for another gains nothing, and neither does joining nobody's.
        const auto is_gained = [&](std::uint32_t id) {
            constexpr std::uint32_t nogroup = 65534;
            return id != 0 && id != nogroup && !has(before.ids.groups, id) &&
                   !has(before.ids.gids, id) &&
                   !(has(after.ids.gids, id) && (before.ids.is_root() || has(before.ids.gids, 0U)));
        };
        std::vector<std::uint32_t> all = after.ids.groups;
        append(all, after.ids.gids);
        lost(Aspect::groups, distinct(filtered(all, is_gained),
                                      [](std::uint32_t id) { return std::to_string(id); }));
    }
    Strings unguarded = compare_surroundings(before, after, lost);
    if (before.mounts && after.mounts) {
        append(
            unguarded,
            except(unguarded_paths(*before.mounts, *after.mounts, after.ids.is_root()), unguarded));
    }
    lost(Aspect::guarded_paths, unguarded);
    compare_facts(before, after, lost);
    return losses;
}

} // namespace

LayerId Difference::layer() const {
    switch (aspect) {
    case Aspect::bounding_set:
    case Aspect::held_capabilities:
        return LayerId::cap_drop;
    case Aspect::syscalls:
    case Aspect::argument_checks:
    case Aspect::arguments:
    case Aspect::filters:
        return LayerId::seccomp;
    case Aspect::apparmor:
        return LayerId::apparmor;
    case Aspect::selinux:
        return LayerId::selinux;
    case Aspect::pids_max:
        return LayerId::pids_max;
    case Aspect::no_new_privs:
        return LayerId::no_new_privs;
    default:
        return LayerId::user_ns;
    }
}

Differences compare(const Posture& before, const Posture& after) {
    if (before == after) {
        return {};
    }
    Differences all = protection_lost(before, after);
    for (Difference& gain : protection_lost(after, before)) {
        gain.direction = Direction::gained;
        if (!gain.is_a_set()) {
            std::ranges::reverse(gain.values);
        }
        all.push_back(std::move(gain));
    }
    const auto changed = [&](Aspect aspect, const std::string& old, const std::string& now) {
        if (old != now && std::ranges::count(all, aspect, &Difference::aspect) == 0) {
            all.push_back({aspect, Direction::changed, {old, now}});
        }
    };
    // Whether one enforcing label allows more than another cannot be read from their names.
    if (before.apparmor.confines() && after.apparmor.confines() &&
        !except(before.apparmor.profiles, after.apparmor.profiles).empty()) {
        changed(Aspect::apparmor, before.apparmor.label, after.apparmor.label);
    }
    if (before.selinux.confines && after.selinux.confines) {
        changed(Aspect::selinux, before.selinux.type, after.selinux.type);
    }
    changed(Aspect::uid, ids_text(before.ids.uids), ids_text(after.ids.uids));
    changed(Aspect::gid, groups_text(before.ids), groups_text(after.ids));
    if (before.user_ns.depth > 0 && after.user_ns.depth > 0) {
        changed(Aspect::id_map, map_text(before.user_ns), map_text(after.user_ns));
    }
    const Strings without_rule =
        keys_worse_in(before.facts, after.facts, [](const auto& key, auto& old, auto& now) {
            return old != now && !has(std::array{"Cgroup", "Root", "Umask"}, key) &&
                   !is_mitigation(key) && !is_of_the_guest(key);
        });
    if (after.has_guest && before.facts.contains("guest:root") &&
        !after.facts.contains("guest:root")) {
        all.push_back({Aspect::guests_powers, Direction::unknown});
    }
    if (!without_rule.empty()) {
        all.push_back({Aspect::other_facts, Direction::unknown, without_rule});
    }
    return all;
}

Posture without_inherited(Posture posture, const Posture& inherited, bool of_cgroup_alone) {
    if (posture.pids_max == inherited.pids_max) {
        posture.pids_max.reset();
    }
    const auto is_in = [](const auto& all, const auto& entry) {
        return all.contains(entry.first) && all.at(entry.first) == entry.second;
    };
    std::erase_if(posture.facts, [&](const auto& fact) {
        return !of_cgroup_alone && fact.first != "Umask" && is_in(inherited.facts, fact);
    });
    if (posture.around && inherited.around) {
        Surroundings around = *posture.around.value;
        std::erase_if(around.limits, [&](const auto& limit) {
            // No host gives its processes a raised priority.
            return (!of_cgroup_alone || !limit.first.starts_with("RLIMIT")) &&
                   !limit.first.ends_with("raised") && is_in(inherited.around->limits, limit);
        });
        if (around.devices == inherited.around->devices) {
            around.devices.reset();
        }
        posture.around = {std::make_shared<const Surroundings>(std::move(around))};
    }
    return posture;
}

Differences unread_in(const ThreadKinds& threads, const Posture& inherited,
                      const std::vector<LayerId>& lacking) {
    // In the order of LayerId.
    constexpr std::array aspects{Aspect::filters, Aspect::apparmor,     Aspect::selinux,
                                 Aspect::id_map,  Aspect::bounding_set, Aspect::no_new_privs,
                                 Aspect::pids_max};
    Differences unread;
    for (const ThreadKind& thread : threads) {
        const Posture& posture = thread.posture;
        const auto note = [&](Aspect aspect, bool is_unread) {
            if (!is_unread) {
                return;
            }
            auto same = std::ranges::find(unread, aspect, &Difference::aspect);
            same = same == unread.end() ? unread.insert(same, {aspect, Direction::unknown}) : same;
            add_once(same->programs, thread.program);
        };
        for (const LayerId id : all_layers) {
            note(aspects.at(static_cast<std::size_t>(id)),
                 !posture.was_read(id) && !has(lacking, id));
        }
        // No process can shed the host's filters. A helper that the engine traces makes only the
        // calls that the engine lets through.
        note(Aspect::filters, !posture.seccomp.refused &&
                                  posture.seccomp.filters > inherited.seccomp.filters &&
                                  (thread.role != Role::helper || !thread.traced));
        note(Aspect::namespaces, !posture.own);
        note(Aspect::guarded_paths,
             posture.own && has(posture.own->namespaces, "mnt") && !posture.mounts);
        note(Aspect::host_paths, !posture.around);
        note(Aspect::devices, posture.around && !posture.around->devices);
    }
    return unread;
}

} // namespace stackrig
