#include "search/general_filter.hpp"

#include "layers/newer_syscalls.hpp"
#include "policies/unit_filter.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// Calls that do one job, and so are allowed or refused together.
struct Job {
    const char* words;
    const char* name;
    /// Whether ordinary programs do it.
    bool is_ordinary = false;
};

/// Those of @system-service that most services can do without.
constexpr auto optional_jobs = std::to_array<Job>({
    {"io_uring_setup io_uring_enter io_uring_register", "io_uring, whose work no filter sees"},
    {"io_setup io_submit io_cancel io_destroy io_getevents io_pgetevents", "asynchronous I/O",
     true},
    {"add_key request_key", "adding keys to the kernel's keyrings"},
    {"keyctl", "managing the kernel's keyrings"},
    {"userfaultfd", "handling page faults, which helps to win races in the kernel"},
    {"kcmp process_madvise process_vm_readv process_vm_writev", "reaching into other processes"},
    {"setns unshare", "changing namespaces"},
    {"personality", "changing its execution domain", true},
    {"@chown", "changing the owners of files", true},
    {"@setuid setfsuid setfsuid32 setfsgid setfsgid32", "changing its user and groups", true},
    {"capset", "changing its capabilities", true},
    {"@memlock", "locking memory", true},
    {"@resources", "changing priorities, CPU affinity and memory policy", true},
});

/// Those outside it. Where a program has made one of a group, a newer one may make another.
constexpr auto privileged_jobs = std::to_array<Job>({
    {"@mount", "mounting file systems"},
    {"@clock", "setting the clock"},
    {"@module", "loading kernel modules"},
    {"@raw-io", "direct access to hardware"},
    {"@reboot", "rebooting"},
    {"@swap", "managing swap"},
    {"@cpu-emulation", "emulating other CPU modes"},
});

/// A newer libc or runtime makes these for jobs that @system-service allows.
const std::string newer_forms =
    "@pkey cachestat futex_requeue futex_wait futex_wake map_shadow_stack mincore";

/// Older releases of systemd leave these out of @system-service, and a program that cannot confine
/// itself often carries on without.
const std::string confining_calls =
    "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self";

Syscalls expanded(const std::string& words, const SyscallGroups& groups = syscall_groups()) {
    Syscalls calls;
    for (const std::string& word : split(words)) {
        calls.merge(syscalls_named(word, groups).value_or(Syscalls{}));
    }
    return calls;
}

SeccompRule rule_of_lines(const Strings& lines, const SyscallGroups& groups) {
    UnitFilter filter(groups);
    for (const Assignment& line :
         parse_unit_syntax({"learned.conf", "[Service]\n" + join(lines, "\n")})) {
        if (line.key == "SystemCallFilter") {
            filter.take_list(line);
        } else {
            filter.take_error(line);
        }
    }
    return filter.rule().value();
}

class FilterLines {
public:
    FilterLines(const FilterBrief& brief, const SyscallGroups& groups)
        : brief_(brief), groups_(groups), rest_(brief.calls) {
        std::erase_if(rest_,
                      [](const auto& need) { return harmless_calls().contains(need.first); });
    }

    Strings allow_list() {
        add("What ordinary services call. It takes the place of any earlier list.", "");
        lines_.emplace_back("SystemCallFilter=@system-service");
        add("What a newer libc or runtime calls for the same jobs. An older systemd skips names "
            "that it does not know.",
            newer_forms);
        add("Lets it confine itself further.", confining_calls);
        for (const Job& job : optional_jobs) {
            if (const auto reason = reason_for(job)) {
                lines_.push_back(fmt::format("# Stays open, for {}: {}.", *reason, job.name));
            } else {
                add(fmt::format("Closes {}.", job.name), fmt::format("~{}", job.words));
            }
        }
        for (const Job& job : privileged_jobs) {
            if (const auto reason = reason_for(job)) {
                add(fmt::format("Needed for {}: {}.", *reason, job.name), job.words);
            }
        }
        std::map<std::string, Strings> by_reason;
        for (const auto& [call, reason] : rest_) {
            by_reason[reason].push_back(call);
        }
        for (const auto& [reason, calls] : by_reason) {
            add(fmt::format("Needed for {}.", reason), join(calls, " "));
        }
        even_out_groups();
        append(lines_, {"# A call that is refused fails, and kills nothing.",
                        "SystemCallErrorNumber=EPERM"});
        return lines_;
    }

    /// Each call has its action, so that the unit's own filter keeps its own.
    Strings deny_list() {
        const auto close = [&](const Job& job) {
            const bool is_open =
                std::ranges::any_of(expanded(job.words, groups_), [&](const auto& call) {
                    return brief_.allowed_now->contains(call);
                });
            if (is_open && !reason_for(job)) {
                add(fmt::format("Closes {}, which the unit's own filter allows.", job.name),
                    "~" + replace_all(job.words, " ", ":EPERM ") + ":EPERM");
            }
        };
        std::ranges::for_each(optional_jobs, close);
        std::ranges::for_each(privileged_jobs, close);
        return lines_;
    }

private:
    void add(const std::string& comment, const std::string& value) {
        append(lines_, {"# " + comment, "SystemCallFilter=" + value});
    }

    /// Names each call on which the host's groups and the rig's own disagree. What was logged and
    /// what counts as harmless both go by the rig's.
    void even_out_groups() {
        const SeccompRule meant = rule_of_lines(lines_, syscall_groups());
        const SeccompRule read = rule_of_lines(lines_, groups_);
        Syscalls missing;
        Syscalls extra;
        for (const Call& call : host_calls()) {
            const bool wanted = !meant.forbids(call.name) || brief_.calls.contains(call.name);
            if (wanted == read.forbids(call.name) && !passes_every_filter(call.name)) {
                (wanted ? missing : extra).insert(call.name);
            }
        }
        if (!missing.empty()) {
            add("Other releases of systemd allow these with the groups above.", join(missing, " "));
        }
        if (!extra.empty()) {
            add("Closes what only some releases of systemd allow with the groups above.",
                "~" + join(extra, " "));
        }
    }

    /// Why the engine needs the job, if it does. Its calls are then accounted for.
    std::optional<std::string> reason_for(const Job& job) {
        std::optional<std::string> reason;
        if (job.is_ordinary && brief_.runs_any_code) {
            reason = "the code inside the sandbox";
        }
        for (const std::string& call : expanded(job.words, groups_)) {
            if (const auto need = rest_.extract(call)) {
                reason = fmt::format("{} ({})", need.mapped(), call);
            }
        }
        // What only the rig's own group has is named later, as a difference between releases.
        for (const std::string& call : reason ? expanded(job.words) : Syscalls{}) {
            rest_.erase(call);
        }
        return reason;
    }

    const FilterBrief& brief_;
    const SyscallGroups& groups_;
    /// The needs that no line has met yet.
    Needs rest_;
    Strings lines_;
};

} // namespace

const Syscalls& harmless_calls() {
    static const Syscalls calls = [] {
        Syscalls all = expanded("@system-service " + newer_forms);
        for (const Job& job : optional_jobs) {
            for (const std::string& call : expanded(job.words)) {
                all.erase(call);
            }
        }
        return all;
    }();
    return calls;
}

std::optional<Policy> general_filter(const FilterBrief& brief, const SyscallGroups& groups) {
    FilterLines writer(brief, groups);
    const Strings lines = brief.allowed_now ? writer.deny_list() : writer.allow_list();
    if (lines.empty()) {
        return std::nullopt;
    }
    // The rule is read from the lines, so that the two cannot differ.
    return Policy{"learned", rule_of_lines(lines, groups), {}, {.lines = lines}};
}

} // namespace stackrig
