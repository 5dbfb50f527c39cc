#include "runners/host_state.hpp"

#include "host/command.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/systemd.hpp"
#include "policies/export.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

std::string key_of(const Stack& stack) {
    std::string key;
    for (const auto& [policy, route, runner] : stack) {
        if (route.host_wide()) {
            key += route.unit + route.file.string() + policy_table(policy.rule) +
                   join(policy.origin.lines, "\n");
        }
    }
    return key;
}

std::string last_log_lines(const std::string& unit) {
    const auto logged = [&](const std::string& match) {
        return last_words(run({{"journalctl", "--no-pager", "--output=cat", "--lines=2", "--boot",
                                "_SYSTEMD_UNIT=" + unit, match}})
                              .out);
    };
    run({{"journalctl", "--sync"}});
    std::string of_main =
        logged("_PID=" + Systemd::connection().property(unit, "Service", "ExecMainPID"));
    if (!of_main.empty()) {
        return of_main;
    }
    // What failed may have come before the main process, as ExecStartPre= does.
    const Finished start =
        run({{"systemctl", "show", "--value", "--property=InvocationID", "--", unit}});
    const std::string of_any = logged("_SYSTEMD_INVOCATION_ID=" + trim(start.out));
    return of_any.empty() ? "it logged nothing" : of_any;
}

std::optional<ApplyFailure> restart_under_policy(const std::string& unit, bool by_drop_in,
                                                 Milliseconds timeout) {
    Systemd& systemd = Systemd::connection();
    const std::string result = systemd.restart(unit, timeout);
    const auto exit = systemd.main_exit(unit);
    const auto setup = exit ? setup_failure(*exit) : std::nullopt;
    if (result == "done" && !setup) {
        return std::nullopt;
    }
    const std::string detail =
        fmt::format("{} did not come back: {}", unit, setup.value_or(last_log_lines(unit)));
    // Left alone, it would go on restarting beside the next trial.
    systemd.kill(unit);
    systemd.stop(unit);
    if (setup || !by_drop_in) {
        return ApplyFailure{ApplyFailure::Kind::rejected, detail};
    }
    return ApplyFailure{
        result == "timeout" ? ApplyFailure::Kind::timed_out : ApplyFailure::Kind::failed, detail};
}

} // namespace

Strings dependants_of(const std::string& unit) {
    Systemd& systemd = Systemd::connection();
    Strings units;
    for (const char* relation :
         {"RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo"}) {
        for (const std::string& other : systemd.related_units(unit, relation)) {
            if (systemd.is_active(other)) {
                add_once(units, other);
            }
        }
    }
    return units;
}

Strings describe(const HostChange& change) {
    Strings lines;
    for (const FileContent& file : change.files) {
        lines.push_back(fmt::format("write {}{}{}", file.path.string(),
                                    file.summary.empty() ? "" : ": ",
                                    join(split(file.summary), " ")));
    }
    if (!change.validate.empty()) {
        lines.push_back(shell_line(change.validate));
    }
    if (change.reloads_units) {
        lines.emplace_back("reload systemd's units");
    }
    for (const std::string& unit : change.restarts) {
        lines.push_back("restart " + unit);
    }
    return lines;
}

bool HostState::differs_from(const Stack& stack) const {
    return key_of(stack) != key_;
}

std::optional<ApplyFailure> HostState::move_to(const Stack& stack, Milliseconds timeout) {
    if (!differs_from(stack)) {
        return failure_;
    }
    ++generation_;
    key_ = key_of(stack);
    for (; !files_.empty(); files_.pop_back()) {
        Journal::undo(files_.back());
    }
    // Working out an edit asks the running daemon for its flags.
    if (failure_) {
        bring_back(std::exchange(restarted_, {}), std::exchange(reloaded_, false));
    }
    const HostChange change = host_change_for(stack, folder_);
    edits_ = describe(change);
    const std::vector<Journal::Entry> paid = std::exchange(owed_, {});
    failure_ = write(change);

    const Strings due = failure_ ? Strings{} : change.restarts;
    std::erase_if(restarted_, [&](const std::string& unit) { return has(due, unit); });
    if (failure_) {
        // No service may restart over a file that was refused.
        for (; !files_.empty(); files_.pop_back()) {
            Journal::undo(files_.back());
        }
    }
    bring_back(restarted_, reloaded_ || change.reloads_units);
    restarted_ = due;
    reloaded_ = change.reloads_units;
    for (const std::string& unit : due) {
        failure_ =
            failure_ ? failure_ : restart_under_policy(unit, change.validate.empty(), timeout);
    }
    for (const Journal::Entry& entry : paid) {
        Journal::forget(entry);
    }
    return failure_;
}

std::optional<ApplyFailure> HostState::write(const HostChange& change) {
    if (change.refusal) {
        return ApplyFailure{ApplyFailure::Kind::rejected, *change.refusal};
    }
    // The journal replays backwards: files, then the reload, then restarts, then folders.
    for (const fs::path& folder : change.new_folders) {
        if (!is_present(folder)) {
            journal_.record(undo::RemoveTree{folder});
        }
    }
    for (const FileContent& file : change.files) {
        journal_.make_directories(file.path.parent_path());
    }
    for (const std::string& unit : Strings(change.restarts.rbegin(), change.restarts.rend())) {
        if (!has(restarted_, unit)) {
            note_stopped(unit);
        }
        owed_.push_back(journal_.record(undo::RestoreUnit{.unit = unit, .active = true}));
    }
    if (change.reloads_units) {
        owed_.push_back(journal_.record(undo::ReloadUnits{}));
    }
    for (const FileContent& file : change.files) {
        files_.push_back(journal_.replace_file(file.path, file.content));
    }
    if (!change.validate.empty()) {
        if (const Finished check = run({change.validate}); !check.ok()) {
            return ApplyFailure{ApplyFailure::Kind::rejected,
                                "the daemon refuses the edit: " + check.complaint()};
        }
    }
    return std::nullopt;
}

void HostState::bring_back(const Strings& units, bool reload) {
    try {
        if (reload) {
            undo::perform(undo::ReloadUnits{});
        }
        for (const std::string& unit : units) {
            undo::perform(undo::RestoreUnit{.unit = unit, .active = true});
        }
    } catch (const Error& error) {
        throw UndoError(std::string("the original files are back, but the rig ") + error.what());
    }
}

void HostState::note_stopped(const std::string& unit) {
    Systemd& systemd = Systemd::connection();
    if (systemd.is_active(unit)) {
        return;
    }
    Strings units{unit};
    for (const char* relation : {"TriggeredBy", "Requires", "Wants"}) {
        for (const std::string& other : systemd.related_units(unit, relation)) {
            const bool startable = other.ends_with(".service") || other.ends_with(".socket");
            if (startable && systemd.property(other, "Unit", "LoadState") == "loaded" &&
                !systemd.is_active(other)) {
                // They stop first, since a socket would start the service again.
                add_once(units, other);
            }
        }
    }
    for (const std::string& each : units) {
        journal_.record(undo::RestoreUnit{.unit = each, .active = false});
    }
}

std::optional<ApplyFailure> HostState::stop_and_start(const std::string& unit,
                                                      Milliseconds timeout) {
    // Under an edit its restart is owed already, and must come after the files are back.
    const auto owed =
        has(restarted_, unit)
            ? std::nullopt
            : std::optional(journal_.record(undo::RestoreUnit{.unit = unit, .active = true}));
    Systemd& systemd = Systemd::connection();
    systemd.stop(unit);
    const std::string result = systemd.property(unit, "Service", "Result");
    auto failure = restart_under_policy(unit, true, timeout);
    if (owed) {
        bring_back(failure ? Strings{unit} : Strings{}, false);
        Journal::forget(*owed);
    } else {
        failure_ = failure;
    }
    if (!failure && result != "success") {
        return ApplyFailure{
            result == "timeout" ? ApplyFailure::Kind::timed_out : ApplyFailure::Kind::failed,
            fmt::format("{} did not stop cleanly; systemd's result is '{}'", unit, result)};
    }
    return failure;
}

Expected<> HostState::start_service(const std::string& unit) {
    note_stopped(unit);
    if (Systemd::connection().restart(unit) != "done") {
        return because(unit + " does not start: " + last_log_lines(unit));
    }
    return {};
}

} // namespace stackrig
