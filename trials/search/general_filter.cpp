#include "trials/search/general_filter.hpp"

#include "layers/syscalls.hpp"
#include "policies/import.hpp"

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
const std::string newer_calls =
    "@pkey cachestat futex_requeue futex_wait futex_wake map_shadow_stack mincore";

Syscalls expanded(const std::string& words) {
    Syscalls calls;
    for (const std::string& word : split(words)) {
        calls.merge(syscalls_named(word).value_or(Syscalls{}));
    }
    return calls;
}

class FilterLines {
public:
    explicit FilterLines(const FilterBrief& brief) : brief_(brief), rest_(brief.calls) {
        std::erase_if(rest_,
                      [](const auto& need) { return harmless_calls().contains(need.first); });
    }

    Strings allow_list() {
        add("What ordinary services call. It takes the place of any earlier list.", "");
        lines_.emplace_back("SystemCallFilter=@system-service");
        add("What a newer libc or runtime calls for the same jobs. An older systemd skips names "
            "that it does not know.",
            newer_calls);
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
        append(lines_, {"# A call that is refused fails, and kills nothing.",
                        "SystemCallErrorNumber=EPERM"});
        return lines_;
    }

    /// Each call has its action, so that the unit's own filter keeps its own.
    Strings deny_list() {
        const auto close = [&](const Job& job) {
            const bool is_open = std::ranges::any_of(expanded(job.words), [&](const auto& call) {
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

    /// Why the engine needs the job, if it does. Its calls are then accounted for.
    std::optional<std::string> reason_for(const Job& job) {
        std::optional<std::string> reason;
        if (job.is_ordinary && brief_.runs_any_code) {
            reason = "the code inside the sandbox";
        }
        for (const std::string& call : expanded(job.words)) {
            if (const auto need = rest_.extract(call)) {
                reason = fmt::format("{} ({})", need.mapped(), call);
            }
        }
        return reason;
    }

    const FilterBrief& brief_;
    /// The needs that no line has met yet.
    Needs rest_;
    Strings lines_;
};

} // namespace

const Syscalls& harmless_calls() {
    static const Syscalls calls = [] {
        Syscalls all = expanded("@system-service " + newer_calls);
        for (const Job& job : optional_jobs) {
            for (const std::string& call : expanded(job.words)) {
                all.erase(call);
            }
        }
        return all;
    }();
    return calls;
}

std::optional<Policy> general_filter(const FilterBrief& brief) {
    FilterLines writer(brief);
    const Strings lines = brief.allowed_now ? writer.deny_list() : writer.allow_list();
    if (lines.empty()) {
        return std::nullopt;
    }
    // The rule is read from the lines, so that the two cannot differ.
    const PolicyFile read = parse_unit_files({{"learned.conf", "[Service]\n" + join(lines, "\n")}});
    return Policy{"learned", read.policies.at(0).rule, {}, {.lines = lines}};
}

} // namespace stackrig
