#include "host/mounts.hpp"
#include "matrices/check.hpp"
#include "search/removals.hpp"

namespace stackrig {
namespace {

/// An engine that goes without a cgroup namespace, and still mounts cgroup2, sets that file
/// system's options for the whole host. So they are set again after each such launch, and at the
/// end.
void keep_cgroup_options(EngineUnderTest& target) {
    const auto options_now = [] {
        const std::vector<Mount> mounts = current_mounts();
        const Mount* found = first_with(mounts, "cgroup2", &Mount::type);
        return found == nullptr ? Strings{} : Strings{join(found->options, ","), found->point};
    };
    const Strings had = options_now();
    if (had.empty()) {
        return;
    }
    const char* script = R"sh([ "$(findmnt -fno FS-OPTIONS "$1")" = "$0" ] ||
        mount --options-mode=ignore -o "remount,$(findmnt -fno VFS-OPTIONS "$1"),$0" "$1")sh";
    const Strings mend = with({"sh", "-c", script}, had);
    target.rig().journal().record(undo::CleanUp{mend});
    target.on_launch = [=](const Launch&) {
        if (options_now() != had) {
            run_or_throw({mend});
        }
    };
}

} // namespace

MeasureResult fallbacks(Plan plan) {
    plan.options.takes_away = true;
    return with_plan(plan, Measurement::fallbacks, [&](Rig& rig, Results& results) {
        HostRecord& host = results.hosts[0];
        for (const EnginePlan& each : plan.engines) {
            EngineUnderTest target(rig, each.engine, Runner::direct);
            keep_cgroup_options(target);
            for (const Fallback& fallback : try_removals(target)) {
                results.fallbacks.emplace_back(fallback).host = host.name;
            }
            host.engines.push_back(target.finish({}));
        }
    });
}

} // namespace stackrig
