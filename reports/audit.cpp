#include "reports/audit.hpp"

#include "reports/evidence.hpp"
#include "reports/listing.hpp"
#include "results/verdict.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// In the order of LayerId.
const Strings audit_headings{"seccomp", "apparmor", "selinux", "user-ns", "caps", "nnp", "pids"};

std::string audit_word(const Cell& cell) {
    if (cell.applied == Applied::unknown) {
        return cell.label == Label::skipped ? "n/a" : "unknown";
    }
    return std::array{"on", "some", "off"}.at(static_cast<std::size_t>(cell.applied));
}

std::string audit_row(const std::string& name, std::size_t width, const Strings& words) {
    // A name is never cut, since it is what the owner must look for.
    std::string line = name.size() > width ? name + "\n" + fitted("", width) : fitted(name, width);
    for (std::size_t i = 0; i < words.size(); ++i) {
        line += " " + fitted(words[i], std::max<std::size_t>(audit_headings.at(i).size(), 7));
    }
    return line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
}

std::string host_audit(const HostRecord& host, const Results& results) {
    std::map<std::string, Strings> words;
    for (const Cell& cell : results.cells) {
        if (cell.host == host.name && cell.layer.copy == 1 && cell.layer.id != LayerId::settings) {
            words[cell.engine].push_back(audit_word(cell));
        }
    }
    constexpr std::size_t widest = 42;
    std::size_t width = 7;
    for (const EngineRecord& record : host.engines) {
        width = std::clamp(record.name.size(), width, widest);
    }
    const std::size_t count = host.engines.size();
    // Only a search of the whole host says which engine runs what it finds.
    const bool of_unit =
        count > 0 && host.engines[0].running && host.engines[0].running->engine.empty();
    std::string text =
        printable(fmt::format("{} {}{} on {}\n", count, of_unit ? "process" : "sandbox",
                              count == 1 ? "" : "es", host.name));
    text += count == 0 ? "" : audit_row("", width, audit_headings);
    for (const EngineRecord& record : host.engines) {
        words[record.name].resize(audit_headings.size());
        text += audit_row(printable(record.name), width, words[record.name]);
        if (const Strings shared = shared_namespaces(record); !shared.empty()) {
            text += wrapped("  ! shares the host's namespaces: ", join(shared, ", "));
        }
        if (record.running && !record.running->privileged_mounts.empty()) {
            text +=
                wrapped("  ! mounts the host's ", join(record.running->privileged_mounts, ", "));
        }
    }
    return text;
}

} // namespace

std::string audit_view(const Results& results) {
    std::string text;
    for (const HostRecord& host : results.hosts) {
        text += host_audit(host, results) + "\n";
    }
    return results.cells.empty()
               ? text
               : text + wrapped("", "A layer is on if every thread has more of it than PID 1, and "
                                    "n/a if the host lacks it. caps is cap-drop, nnp is "
                                    "no-new-privs, and pids is pids-max.");
}

std::string audit_policy_view(const Results& results) {
    std::string text;
    for (const Cell& cell : results.cells) {
        for (const Trial& trial : cell.trials) {
            if (!holds(trial)) {
                text += wrapped(
                    "  ",
                    fmt::format("{}: {} of {} {}: {}", cell.engine, cell.layer.name(), trial.policy,
                                trial.outcome == Outcome::not_landed ? "is missing" : "is unknown",
                                trial.detail));
            }
        }
    }
    return text.empty() ? text : "\nAgainst the policy\n" + text;
}

std::string audit_change_text(const AuditChange& change) {
    const std::string other =
        change.now != nullptr && change.before != nullptr && change.before->name != change.now->name
            ? " than " + change.before->name + " was"
            : "";
    Strings parts;
    switch (change.kind) {
    case AuditChange::Kind::weaker:
        if (!change.losses.empty()) {
            parts.push_back(differences_text(change.losses));
        }
        if (!change.new_mounts.empty()) {
            parts.push_back("it mounts the host's " + join(change.new_mounts, ", "));
        }

        if (!change.now_writable.empty()) {
            parts.push_back("it can now write to " + first_few(change.now_writable));
        }
        return "it is weaker" + other + ": " + join(parts, "; ");
    case AuditChange::Kind::filters_unread:
        return "it is a new process, whose filters may allow more; give --filters now, and when "
               "you "
               "record what to expect";
    case AuditChange::Kind::devices_differ:
        return "it has other rules for the devices that it may open; check those, and record the "
               "results again";
    case AuditChange::Kind::unknown:
        return "the expected results have nothing like it to compare it with; record them again";
    case AuditChange::Kind::gone:
        break;
    }
    return "it no longer runs";
}

void note_audit_changes(Results& results, const Results& expected,
                        const std::vector<AuditChange>& changes, bool strict) {
    Expectation expectation{expected.hosts.empty() ? "" : expected.hosts.front().started, {}};
    for (const AuditChange& change : changes) {
        const std::string& name = (change.now == nullptr ? change.before : change.now)->name;
        if (change.kind == AuditChange::Kind::weaker) {
            results.regressions.push_back({name, {}, audit_change_text(change)});
            continue;
        }
        expectation.other_changes.push_back(name + ": " + audit_change_text(change));
        (change.now == nullptr && !strict ? expectation.gone : expectation.uncompared)
            .push_back(name);
    }
    results.expectation = expectation;
}

std::string audit_verdict_text(const Results& results) {
    const AuditTally tally(results);
    const auto named = [](const std::set<std::string>& names) {
        return first_few({names.begin(), names.end()}, 3);
    };
    if (!tally.failing.empty()) {
        return fmt::format("FAILED: {} of {}: {}", tally.failing.size(), tally.count,
                           named(tally.failing));
    }
    if (!tally.is_whole()) {
        return "INCONCLUSIVE: " + (tally.count == 0
                                       ? "no sandbox runs here"
                                       : "evidence is missing for " + named(tally.unknown));
    }
    const Strings gone = results.expectation ? results.expectation->gone : Strings{};
    return fmt::format("PASSED: {0} of {0}{1}", tally.count,
                       gone.empty() ? "" : "; no longer found: " + first_few(gone, 3));
}

std::string audit_changes_view(const std::vector<AuditChange>& changes) {
    std::string text;
    for (const AuditChange& change : changes) {
        text += wrapped("  ", (change.now == nullptr ? change.before : change.now)->name + ": " +
                                  audit_change_text(change));
    }
    return text.empty() ? text : "\nAgainst what was expected\n" + text;
}

} // namespace stackrig
