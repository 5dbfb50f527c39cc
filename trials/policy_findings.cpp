#include "trials/read_back.hpp"

#include "layers/equivalent_calls.hpp"
#include "layers/layer.hpp"
#include "layers/newer_syscalls.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// The forbidden calls for which io_uring has an operation, if the thread may still use it.
Strings open_through_io_uring(const SeccompRule& rule, const Thread& thread) {
    if (!thread.seccomp.refused || !may_use_io_uring(thread)) {
        return {};
    }
    return filtered(io_uring_operations(),
                    [&](const std::string& call) { return rule.forbids(call); });
}

/// The 32-bit entry has older or wider forms of some calls, under names of their own.
std::string native_name_of(const std::string& call) {
    static const std::map<std::string, std::string> renamed{
        {"umount", "umount2"},      {"mmap2", "mmap"},    {"stime", "settimeofday"},
        {"_newselect", "select"},   {"_llseek", "lseek"}, {"waitpid", "wait4"},
        {"fstatat64", "newfstatat"}};
    if (renamed.contains(call)) {
        return renamed.at(call);
    }
    for (const std::string_view suffix : {"_time64", "32", "64"}) {
        if (call.ends_with(suffix)) {
            return call.substr(0, call.size() - suffix.size());
        }
    }
    return call;
}

/// For each call that a deny list forbids, the calls that the thread may still make to the same
/// end.
Findings other_ways(const SeccompRule& rule, const Thread& thread) {
    const auto& refused = thread.seccomp.refused;
    if (!refused || rule.list != SeccompRule::List::deny) {
        return {};
    }
    const Strings absent = names_in(absent_calls());
    const auto is_allowed = [&](const std::string& call) {
        return !has(absent, call) && !refused->always.contains(call) &&
               !refused->by_argument.contains(call);
    };
    Findings findings;
    for (const std::string& call : rule.calls) {
        Strings values{call};
        std::ranges::copy_if(twins_of(call), std::back_inserter(values), is_allowed);
        if (values.size() > 1) {
            findings.push_back({Finding::Kind::other_calls_open, LayerId::seccomp, values});
        }
    }
    Strings through_32_bits;
    for (const Call& call : host_calls()) {
        const std::string native = native_name_of(call.name);
        if (call.audit_arch != host_calls().front().audit_arch && rule.forbids(native) &&
            refused->always.contains(native) && is_allowed("32-bit:" + call.name)) {
            add_once(through_32_bits, call.name);
        }
    }
    if (!through_32_bits.empty()) {
        findings.push_back({Finding::Kind::entry_32bit_open, LayerId::seccomp, through_32_bits});
    }
    return findings;
}

/// A helper lacks a new filter if it has no more than it had, and no other.
bool helper_lacks(const Rule& rule, const ThreadKind& helper, const ThreadKinds& before) {
    const LayerId id = layer_of(rule);
    if (id != LayerId::seccomp) {
        Thread thread;
        static_cast<Posture&>(thread) = helper.posture;
        return thread.was_read(id) && layer(id).fit(rule, thread) != Fit::satisfies;
    }
    const int filters = helper.posture.seccomp.filters;
    return filters == 0 || std::ranges::any_of(before, [&](const ThreadKind& old) {
               const auto& [had, now] = std::tie(old.posture.seccomp, helper.posture.seccomp);
               return old.role == helper.role && old.program == helper.program &&
                      old.name == helper.name && old.posture.seccomp.filters >= filters &&
                      (!had.refused || !now.refused || had.refused == now.refused);
           });
}

} // namespace

std::optional<Finding> caveat_on(LayerId layer, const Posture& thread) {
    if (thread.user_ns.depth == 0) {
        return std::nullopt;
    }
    if (layer == LayerId::user_ns && (thread.user_ns.maps_host_root() || thread.ids.is_root())) {
        return Finding{Finding::Kind::host_root, layer};
    }
    if (layer == LayerId::cap_drop && thread.capabilities.reachable() != 0) {
        return Finding{Finding::Kind::capabilities_in_namespace, layer};
    }
    return std::nullopt;
}

Findings findings_on(const Placement& placement, const Attempt& attempt, const Baseline& baseline,
                     bool binds_workload) {
    const Rule& rule = placement.policy.rule;
    const LayerId id = layer_of(rule);
    Findings findings;
    for (const Thread& thread : attempt.settled_threads()) {
        if (const auto caveat = caveat_on(id, thread)) {
            add_once(findings, *caveat);
        }
        const auto* seccomp = std::get_if<SeccompRule>(&rule);
        if (const Strings open =
                seccomp == nullptr ? Strings{} : open_through_io_uring(*seccomp, thread);
            !open.empty()) {
            add_once(findings, {Finding::Kind::io_uring_open, id, open});
        }
        for (const Finding& way : seccomp == nullptr ? Findings{} : other_ways(*seccomp, thread)) {
            add_once(findings, way);
        }
    }
    std::optional<PidsHierarchy::Limit> fullest;
    for (const Thread& thread : id == LayerId::pids_max ? attempt.settled_threads() : Threads{}) {
        fullest =
            thread.pids && (!fullest || thread.pids->peak > fullest->peak) ? thread.pids : fullest;
    }
    if (fullest) {
        findings.push_back({Finding::Kind::task_peak,
                            id,
                            {std::to_string(fullest->peak), std::to_string(fullest->max)}});
    }
    if (attempt.readings.back().in_guest) {
        findings.push_back({Finding::Kind::engine_alone, id});
    }
    Strings helpers;
    const ThreadKinds before = baseline.runs.front().kinds();
    for (const ThreadKind& kind : attempt.kinds()) {
        if (kind.role == Role::helper && helper_lacks(rule, kind, before)) {
            add_once(helpers, kind.program);
        }
        if (kind.role == Role::workload && helper_lacks(rule, kind, before) && !binds_workload) {
            add_once(findings, {Finding::Kind::engine_alone, id, {kind.program}});
        }
    }
    if (!helpers.empty()) {
        findings.push_back({Finding::Kind::helper_lacks, id, helpers});
    }
    return findings;
}

} // namespace stackrig
