#include "layers/surroundings.hpp"

#include <algorithm>
#include <set>

namespace stackrig {
namespace {

using Views = std::vector<MountView>;

/// The guards that every way to a path of the host's has. Nothing if there is no way.
std::optional<Strings> guards_on(const std::string& path, const Views& views) {
    std::optional<Strings> common;
    for (const MountView& view : views) {
        if (view.source.empty() || !is_within(path, view.source) ||
            is_within(path, container_root) != is_within(view.source, container_root) ||
            (!view.point.empty() &&
             view_showing(rebased(path, view.source, view.point), views) != &view)) {
            continue;
        }
        common = filtered(common.value_or(view.guards),
                          [&](const std::string& guard) { return has(view.guards, guard); });
    }
    return common;
}

/// A new instance of a sandbox may be given the same thing from a directory with another number.
Views renumbered(Views after, const Views& before) {
    for (MountView& now : after) {
        const MountView* old = first_with(before, now.point, &MountView::point);
        if (old != nullptr && !now.point.empty() && !is_within(now.source, "/dev") &&
            without_digits(old->source) == without_digits(now.source)) {
            now.source = old->source;
        }
    }
    return after;
}

void note_guards(const std::string& path, const Strings& had, const Strings& has_now,
                 MountLosses& losses) {
    for (const std::string& guard : had) {
        const bool is_moot = has(has_now, off_host) && (guard == "unshared" || guard == "private");
        if (!has(has_now, guard) && guard != began_empty && guard != off_host && !is_moot) {
            guard == "ro" ? add_once(losses.unguarded, path)
                          : add_once(losses.options, std::string(path).append(":").append(guard));
        }
    }
}

} // namespace

MountLosses mount_losses(const Views& before, const Views& now) {
    const Views after = renumbered(now, before);
    MountLosses losses;
    // What a process can do with the host's files changes only at these paths.
    std::set<std::string> places;
    for (const MountView& view : after) {
        places.insert(view.source);
    }
    for (const MountView& view : before) {
        const MountView* below = view_below(view, before);
        if (below != nullptr && !below->source.empty()) {
            places.insert(rebased(view.point, below->point, below->source));
        }
        const MountView* shown = view.source.empty() ? view_showing(view.point, after) : nullptr;
        if (shown == nullptr || !shown->source.empty()) {
            continue;
        }
        if (shown->point == view.point) {
            note_guards(view.point, view.guards, shown->guards, losses);
        } else if (below != nullptr && shown->point == below->point &&
                   !has(below->guards, began_empty)) {
            add_once(losses.unguarded, view.point);
        }
    }
    places.erase("");
    for (const std::string& path : places) {
        const auto had = guards_on(path, before);
        if (const auto has_now = guards_on(path, after); has_now && had) {
            note_guards(path, *had, *has_now, losses);
        } else if (has_now) {
            losses.reached.push_back(path);
        }
    }
    return losses;
}

} // namespace stackrig
