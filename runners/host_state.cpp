#include "runners/host_state.hpp"

#include "host/command.hpp"
#include "host/files.hpp"
#include "policies/policy_file.hpp"

#include <fmt/format.h>
#include <utility>

namespace stackrig {
namespace {

std::string key_of(const Stack& stack) {
    std::string key;
    for (const auto& [policy, route, runner] : stack) {
        if (!route.edit.empty()) {
            key += route.unit + route.file.string() + route.edit;
        } else if (route.host_wide()) {
            key += (route.unit.empty() && route.file.empty() ? route.name : route.unit) +
                   route.file.string() + policy_table(policy.rule) +
                   join(policy.origin.lines, "\n") + join(policy.origin.drop_ins.names, "/") +
                   join(policy.origin.drop_ins.of_lines, "/");
        }
    }
    return key;
}

ApplyFailure failure_of(const JobResult& job, std::string detail) {
    return {job.kind == JobResult::Kind::timed_out || job.pending() ? ApplyFailure::Kind::timed_out
                                                                    : ApplyFailure::Kind::failed,
            std::move(detail)};
}

/// Adds to `entries` what takes it back. The engine may not have made its cgroup yet.
Expected<> set_limit(const CgroupLimit& limit, Journal& journal,
                     std::vector<Journal::Entry>& entries) {
    fs::path folder;
    for (const fs::path& part : limit.folder) {
        if (folder /= part; !is_present(folder)) {
            // It stays if the engine has put something in it meanwhile.
            entries.push_back(
                journal.record(undo::CleanUp{{"sh", "-c", R"(rmdir "$0"; true)", folder}}));
            std::error_code ignored;
            fs::create_directory(folder, ignored);
        }
    }
    const fs::path file = folder / "pids.max";
    const auto before = read_file(file);
    if (!before) {
        return because(folder.string() + " has no pids.max; add +pids to cgroup.subtree_control "
                                         "in each cgroup above it");
    }
    entries.push_back(journal.record(undo::CleanUp{
        .command = {"sh", "-c", R"(test ! -e "$0" || echo "$1" >"$0")", file, trim(*before)},
        .must_pass = true}));
    return require(write_setting(file, std::to_string(limit.max)),
                   file.string() + " does not take the limit");
}

} // namespace

bool HostState::differs_from(const Stack& stack) const {
    return key_of(stack) != key_;
}

std::optional<ApplyFailure> HostState::failure() const {
    if (const auto* refused = std::get_if<Refused>(&state_)) {
        return refused->failure;
    }
    const auto* down = std::get_if<Down>(&state_);
    return down == nullptr ? std::nullopt : std::optional(down->failure);
}

std::optional<ApplyFailure> HostState::move_to(const Stack& stack, Milliseconds timeout) {
    if (!differs_from(stack)) {
        return failure();
    }
    ++generation_;
    key_ = key_of(stack);
    Readers stale = withdraw();
    const HostChange change = host_change_for(stack, folder_, services_);
    edits_ = describe(change);

    // What the last edits owe stays in the journal until this move has made up for it.
    const Entries paid = std::exchange(owed_, {});
    const auto files = change.allowed.and_then([&] {
        owe_restarts(change, stale);
        return write(change);
    });
    stale.systemd = stale.systemd || change.reloads_units;
    if (files) {
        state_ = restart_under(change, *files, std::move(stale), timeout);
    } else {
        bring_back(stale);
        state_ = Refused{{ApplyFailure::Kind::rejected, files.error()}};
    }
    for (const Journal::Entry& entry : paid) {
        Journal::forget(entry);
    }
    return failure();
}

void HostState::owe_before_next_move(const undo::CleanUp& step) {
    std::get<InForce>(state_).clean_ups.push_back(journal_.record(step));
}

/// Puts the original files back, and returns those that still run under the edited ones.
HostState::Readers HostState::withdraw() {
    State last = std::exchange(state_, InForce{});
    if (auto* edits = std::get_if<InForce>(&last)) {
        take_back(edits->clean_ups);
        take_back(edits->files);
        return edits->readers;
    }
    // Working out the next edit asks the running daemon for its flags.
    if (auto* down = std::get_if<Down>(&last)) {
        take_back(down->edits.files);
        bring_back(down->edits.readers);
    }
    return {};
}

/// The journal replays backwards: files, then the reload, then restarts, then folders.
void HostState::owe_restarts(const HostChange& change, const Readers& stale) {
    for (const fs::path& folder : change.new_folders) {
        if (!is_present(folder)) {
            journal_.record(undo::RemoveTree{folder});
        }
    }
    for (const FileContent& file : change.files) {
        journal_.make_directories(file.path.parent_path());
    }
    for (const std::string& unit : Strings(change.restarts.rbegin(), change.restarts.rend())) {
        if (!has(stale.services, unit)) {
            note_stopped(unit);
        }
        owed_.push_back(journal_.record(
            undo::RestoreUnit{.unit = unit, .active = true, .limited = has(change.limited, unit)}));
    }
    if (change.reloads_units) {
        owed_.push_back(journal_.record(undo::ReloadUnits{}));
    }
}

/// Files that the daemon refuses are taken back, since no service may restart over them.
Expected<HostState::Entries> HostState::write(const HostChange& change) {
    Entries files = mapped(change.files, [&](const FileContent& file) {
        return journal_.replace_file(file.path, file.content);
    });
    for (const CgroupLimit& limit : change.limits) {
        if (const auto set = set_limit(limit, journal_, files); !set) {
            take_back(files);
            return because(set.error());
        }
    }
    if (!change.validate.empty()) {
        if (const Finished check = run({change.validate}); !check.ok()) {
            take_back(files);
            return because("the daemon refuses the edit: " + check.complaint());
        }
    }
    return files;
}

HostState::State HostState::restart_under(const HostChange& change, Entries files, Readers stale,
                                          Milliseconds timeout) {
    // One restart takes the last edits off a service and puts these on.
    std::erase_if(stale.services,
                  [&](const std::string& unit) { return has(change.restarts, unit); });
    bring_back(stale);
    InForce edits{std::move(files), {change.restarts, change.reloads_units}};
    for (const std::string& unit : change.restarts) {
        if (auto failed = restart_under_policy(unit, !change.edits_daemon_config, timeout)) {
            return Down{std::move(edits), std::move(*failed)};
        }
    }
    return edits;
}

void HostState::take_back(Entries entries) {
    for (; !entries.empty(); entries.pop_back()) {
        journal_.undo(entries.back());
    }
}

void HostState::bring_back(const Readers& readers) {
    try {
        if (readers.systemd) {
            undo::perform(undo::ReloadUnits{}, journal_);
        }
        for (const std::string& unit : readers.services) {
            ++restarts_;
            undo::perform(undo::RestoreUnit{.unit = unit, .active = true}, journal_);
        }
    } catch (const Error& error) {
        throw UndoError(std::string("the original files are back, but the rig ") + error.what());
    }
}

std::optional<ApplyFailure> HostState::restart_under_policy(const std::string& unit,
                                                            bool by_drop_in, Milliseconds timeout) {
    ++restarts_;
    const JobResult job = restart_service(journal_, unit, timeout);
    const Expected<> set_up = services_.check_set_up(unit);
    const Expected<> started = set_up ? services_.check_exec(unit) : set_up;
    if (job.ok() && started) {
        return std::nullopt;
    }
    const std::string detail =
        fmt::format("{} did not come back: {}", unit,
                    started ? services_.last_log_lines(unit) : started.error());
    // Left alone, it would go on restarting beside the next trial.
    stop_service(journal_, unit, timeout);
    if (!set_up || !by_drop_in) {
        return ApplyFailure{ApplyFailure::Kind::rejected, detail};
    }
    return failure_of(job, detail);
}

void HostState::note_stopped(const std::string& unit) {
    if (services_.is_active(unit)) {
        return;
    }
    Strings units{unit};
    for (const char* relation : {"TriggeredBy", "Requires", "Wants"}) {
        for (const std::string& other : services_.related_units(unit, relation)) {
            const bool startable = other.ends_with(".service") || other.ends_with(".socket");
            if (startable && services_.is_loaded(other) && !services_.is_active(other)) {
                // They stop first, since a socket would start the service again.
                add_once(units, other);
            }
        }
    }
    for (const std::string& each : units) {
        journal_.record(undo::RestoreUnit{.unit = each, .active = false});
    }
}

std::optional<ApplyFailure> HostState::stop_and_start(const std::string& unit, Milliseconds timeout,
                                                      const Interruption& interruption) {
    // Under an edit its restart is owed already, and must come after the files are back.
    const auto* edits = std::get_if<InForce>(&state_);
    std::optional<Journal::Entry> owed;
    if (edits == nullptr || !has(edits->readers.services, unit)) {
        owed = journal_.record(undo::RestoreUnit{.unit = unit, .active = true});
    }
    // A stop that is slow anyway must not be taken for one that the policy blocks.
    Milliseconds& usual = usual_stops_[unit];
    const auto asked = Clock::now();
    for (const Process& process :
         interruption.crash ? services_.processes(unit) : std::vector<Process>{}) {
        process.signal(SIGKILL);
    }
    const Strings relief =
        stop_service(journal_, unit, timeout, std::max(timeout / 4, usual * 3)).relief;
    if (key_.empty()) {
        usual = std::max(usual, since(asked));
    }
    const JobResult stopped = interruption.crash ? JobResult{} : services_.last_run(unit);
    interruption.while_stopped();
    auto failed = restart_under_policy(unit, true, timeout);
    if (failed) {
        interruption.if_it_stays_down();
    }
    if (owed) {
        bring_back({failed ? Strings{unit} : Strings{}, false});
        Journal::forget(*owed);
    } else if (failed) {
        state_ = Down{*edits, *failed};
    }
    if (!failed && !relief.empty()) {
        return ApplyFailure{
            ApplyFailure::Kind::timed_out,
            fmt::format("{} did not stop until the rig had {}", unit, join(relief, " and "))};
    }
    if (!failed && !stopped.ok()) {
        return failure_of(stopped, fmt::format("{} did not stop cleanly; systemd's result is '{}'",
                                               unit, stopped.word));
    }
    return failed;
}

Expected<> HostState::start_service(const std::string& unit) {
    note_stopped(unit);
    if (!restart_service(journal_, unit, ServiceManager::patience).ok()) {
        return because(unit + " does not start: " + services_.last_log_lines(unit));
    }
    return {};
}

} // namespace stackrig
