#include "judge/known_refusals.hpp"

#include <cerrno>

namespace stackrig {
namespace {

/// PIDs and the names of temporary files differ from one launch to the next.
bool are_alike(const std::string& one, const std::string& other) {
    return one.size() == other.size() || without_digits(one) == without_digits(other);
}

/// A family and a port do not say which host was meant.
bool has_whole_selector(const Refusal& refusal) {
    return refusal.selector != 0 && refusal.call != "connect" && refusal.call != "bind";
}

/// A call that failed anyway is no worse off for failing in another way. But some errnos send a
/// program on to a fallback, and a filter refuses every use of a call.
bool fails_as(const Refusal& old, const Refusal& now) {
    const auto parts = [](const Refusal& each) {
        const bool names_its_use = !each.path.empty() || has_whole_selector(each);
        return std::tuple(each.selector, each.ignores_setuid, each.error == ENOSYS,
                          each.error == EAGAIN, each.by_filter && !names_its_use);
    };
    // A call that has no selector may have been denied something else than it lacked before.
    const auto is_denied = [](const Refusal& each) {
        return !has_whole_selector(each) && has(std::array{EPERM, EACCES, EROFS}, each.error);
    };
    // A program may ask once, get the privilege, and ask again.
    const bool had_got_through = now.is_retry && !old.is_retry && now.by_filter && !old.by_filter;
    return (now.by_filter || is_denied(old) || !is_denied(now)) && parts(old) == parts(now) &&
           !had_got_through;
}

} // namespace

KnownRefusals::KnownRefusals(const std::vector<std::vector<Refusal>>& launches)
    : launches_(launches.size()) {
    for (std::size_t launch = 0; launch < launches_; ++launch) {
        for (const Refusal& each : launches[launch]) {
            Group& group = groups_[{each.program, each.call}];
            const Strings names = split(each.path, "/");
            for (std::size_t depth = 0; depth < names.size(); ++depth) {
                group.launches[{depth, names[depth]}].insert(launch);
            }
            group.by_path.emplace(each.path, Known{each, names});
        }
    }
}

/// Of two paths that differ. A name that every launch has had, or that the host had before, is no
/// PID and no temporary one.
bool KnownRefusals::may_stand_for(const Known& old, const Known& now, const Group& group) const {
    if (old.names.empty() || now.names.empty()) {
        return true;
    }
    if (now.refusal.file == Refusal::File::lasting ||
        !std::ranges::equal(old.names, now.names, are_alike)) {
        return false;
    }
    bool differs_in_a_fixed_name = false;
    for (std::size_t depth = 0; depth < old.names.size(); ++depth) {
        differs_in_a_fixed_name |= old.names[depth] != now.names[depth] &&
                                   group.launches.at({depth, old.names[depth]}).size() == launches_;
    }
    // In a PID namespace, one more fork gives a process another number in every launch.
    return !differs_in_a_fixed_name || launches_ < 2 || old.refusal.is_of_the_kernels_files();
}

bool KnownRefusals::have(const Refusal& refusal) const {
    const auto found = groups_.find({refusal.program, refusal.call});
    if (found == groups_.end()) {
        return false;
    }
    const Group& group = found->second;
    const Known now{refusal, split(refusal.path, "/")};
    const auto [first, last] = group.by_path.equal_range(refusal.path);
    return std::any_of(first, last,
                       [&](const auto& old) { return fails_as(old.second.refusal, refusal); }) ||
           std::ranges::any_of(group.by_path, [&](const auto& each) {
               const Known& old = each.second;
               return old.refusal.error == refusal.error && fails_as(old.refusal, refusal) &&
                      may_stand_for(old, now, group);
           });
}

} // namespace stackrig
