#include "host/service_control.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/lsm.hpp"
#include "host/progress.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <map>
#include <set>

namespace stackrig {
namespace {

bool rig_limits_tasks(const std::string& unit, const std::vector<undo::Step>& steps) {
    return std::ranges::any_of(steps, [&](const undo::Step& step) {
        const auto* owed = std::get_if<undo::RestoreUnit>(&step);
        return owed != nullptr && owed->unit == unit && owed->limited;
    });
}

/// What the rig has put on a running service that the kernel lets it take off again: its own
/// AppArmor profiles, its own SELinux domains and its limit on tasks. The journal says what is the
/// rig's. A filter, a dropped capability and a mount stay for as long as the process does.
class Relief {
public:
    /// It only looks.
    Relief(const Journal& journal, const std::string& unit) : journal_(journal) {
        ServiceManager& services = journal.services();
        const std::vector<undo::Step> steps = journal.readable_steps();
        for (const Process& process : services.processes(unit)) {
            note_labels(process, steps);
        }
        // Profiles from one text are loaded together, and so are unloaded together.
        for (const undo::Step& step : steps) {
            if (const auto* loaded = std::get_if<undo::UnloadAppArmor>(&step);
                loaded != nullptr && profile_sources_.contains(loaded->source)) {
                add_once(profiles_, loaded->profile);
            }
        }
        if (rig_limits_tasks(unit, steps)) {
            pids_max_ = services.pids_max_file(unit);
        }
        if (pids_max_) {
            actions_.emplace_back("raised its limit on tasks");
        }
    }

    /// What `lift` does, in words. Empty if there is nothing to lift.
    [[nodiscard]] const Strings& actions() const { return actions_; }
    void lift() {
        // The cgroup goes with the service's last process, so there is nothing to put back.
        if (pids_max_) {
            write_setting(*pids_max_, "max");
        }
        // Complain mode would not do, since it still enforces a profile's `deny` rules.
        for (const std::string& profile : profiles_) {
            unload_apparmor_profile(profile);
        }
        for (const auto& [domain, folder] : domains_) {
            const std::string module = "stackrig_permissive_" + random_hex(8);
            const fs::path file = folder / (module + ".cil");
            write_durably(file, "(typepermissive " + domain + ")\n");
            permissive_modules_.push_back(journal_.record(undo::RemoveSELinux{module}));
            install_selinux_module(file);
        }
    }

    /// For the trials to come. If it is never called, the journal still takes all of it away.
    void put_back() {
        for (const Journal::Entry& entry : permissive_modules_) {
            journal_.undo(entry);
        }
        for (const std::string& source : profile_sources_) {
            if (const auto text = read_file(source)) {
                load_apparmor_profiles(*text);
            }
        }
    }

private:
    void note_labels(const Process& process, const std::vector<undo::Step>& steps) {
        const Strings profiles =
            apparmor_is_active()
                ? split_apparmor_label(trim(process.read("attr/apparmor/current"))).profiles
                : Strings{};
        const std::string domain =
            selinux_is_enforcing() ? selinux_type(trim(process.read("attr/current"))) : "";
        for (const undo::Step& step : steps) {
            if (const auto* loaded = std::get_if<undo::UnloadAppArmor>(&step);
                loaded != nullptr && has(profiles, loaded->profile)) {
                add_once(actions_, "unloaded the AppArmor profile " + loaded->profile);
                add_once(profiles_, loaded->profile);
                if (!loaded->source.empty()) {
                    profile_sources_.insert(loaded->source);
                }
            }
            // A domain of the host's own holds other processes too, and is never made permissive.
            if (const auto* module = std::get_if<undo::RemoveSELinux>(&step);
                module != nullptr && !domain.empty() &&
                contains(join(split(read_or_empty(module->source), " \t\r\n()"), " ") + " ",
                         "type " + domain + " ")) {
                add_once(actions_, "made the SELinux domain " + domain + " permissive");
                domains_[domain] = fs::path(module->source).parent_path();
            }
        }
    }

    const Journal& journal_;
    Strings actions_;
    Strings profiles_;
    std::set<std::string> profile_sources_;
    /// Each with the directory of its module.
    std::map<std::string, fs::path> domains_;
    std::vector<Journal::Entry> permissive_modules_;
    std::optional<fs::path> pids_max_;
};

constexpr Milliseconds slice{250};

/// One job of one unit, seen to its end. Time is counted in the manager's waits, not by the clock.
class JobWatch {
public:
    JobWatch(const Journal& journal, std::string unit, Milliseconds timeout)
        : journal_(journal), services_(journal.services()), unit_(std::move(unit)),
          timeout_(timeout), found_stopping_(services_.is_stopping(unit_)) {}

    /// Ends with the job, at the timeout, or once the unit has been stopping for `grace`.
    JobResult follow(JobResult job, Milliseconds grace) {
        if (job.pending()) {
            // The service must have time to save before systemd itself kills it.
            grace = std::min(found_stopping_ ? Milliseconds{} : grace,
                             services_.stop_timeout(unit_).value_or(grace * 2) * 2 / 3);
        }
        Milliseconds stopping{};
        for (Milliseconds waited{}; job.pending() && waited < timeout_; waited += slice) {
            job = services_.wait(unit_, slice);
            const bool is_stopping = job.pending() && services_.is_stopping(unit_);
            stopping += is_stopping ? slice : Milliseconds{};
            if (is_stopping && stopping > grace) {
                break;
            }
            // A Ctrl-C that comes early in an undo is no reason to leave the host half restored.
            if (waited == usual_grace * 2) {
                announce(fmt::format("still waiting for {}, for up to {} s; Ctrl-C ends the wait",
                                     unit_, in_seconds(timeout_)));
                signals_ = stop_signals_heard();
            } else if (waited > usual_grace * 2 && stop_signals_heard() != signals_) {
                break;
            }
        }
        return job;
    }

    [[nodiscard]] bool is_stuck(const JobResult& job) {
        return job.pending() && services_.is_stopping(unit_);
    }

    /// Returns once the unit has stopped, with what had to be lifted. If anything was, a plain stop
    /// has taken the place of the job. The error says what to do about a unit that stays.
    Expected<Strings> unstick() {
        const SignalBlocker blocker;
        signals_ = stop_signals_heard();
        Relief relief(journal_, unit_);
        const Strings& actions = relief.actions();
        // Someone has waited for it before.
        const Milliseconds limit = found_stopping_ && actions.empty()
                                       ? std::min<Milliseconds>(timeout_, usual_grace)
                                       : timeout_;
        if (!actions.empty()) {
            // It must not start again while the policy is off.
            services_.stop(unit_, {});
            relief.lift();
        }
        const std::string lifted =
            actions.empty() ? "" : "The rig has " + join(actions, " and ") + ". ";
        announce(
            fmt::format("{} has not stopped yet. {}Waiting for up to {} s; Ctrl-C ends the wait",
                        unit_, lifted, in_seconds(limit)));
        for (Milliseconds waited{}; services_.is_stopping(unit_); waited += slice) {
            if (waited >= limit || stop_signals_heard() != signals_) {
                return because(advice(lifted));
            }
            // A service that could not save may have dropped the first request, as Redis does.
            if (waited == Seconds{2} && !actions.empty()) {
                services_.repeat_stop_signal(unit_);
            }
            if (!services_.wait(unit_, slice).pending()) {
                break;
            }
        }
        relief.put_back();
        return actions;
    }

private:
    static std::int64_t in_seconds(Milliseconds time) {
        return std::chrono::ceil<Seconds>(time).count();
    }

    [[nodiscard]] std::string advice(const std::string& lifted) const {
        return fmt::format(
            "{0} is stuck in 'deactivating', and was not killed, since it may hold unsaved data. "
            "{1}A filter, a dropped capability or a read-only mount cannot be taken off a running "
            "process. Its log says: {2}. Have it save its data where it can, then repeat the "
            "request with `systemctl kill {0}`, or give the data up with `systemctl kill "
            "--signal=KILL {0}`",
            unit_, lifted, services_.last_log_lines(unit_));
    }

    const Journal& journal_;
    ServiceManager& services_;
    std::string unit_;
    Milliseconds timeout_;
    bool found_stopping_;
    int signals_ = 0;
};

} // namespace

Stopped stop_service(const Journal& journal, const std::string& unit, Milliseconds timeout,
                     Milliseconds grace) {
    ServiceManager& services = journal.services();
    JobWatch watch(journal, unit, timeout);
    const JobResult job = watch.follow(services.stop(unit, {}), grace);
    if (!watch.is_stuck(job)) {
        return {job};
    }
    const auto relief = watch.unstick();
    if (!relief) {
        throw UndoError(relief.error());
    }
    return {services.wait(unit, timeout), *relief};
}

JobResult restart_service(const Journal& journal, const std::string& unit, Milliseconds timeout) {
    ServiceManager& services = journal.services();
    const Strings dependants = dependants_of(unit, services);
    JobWatch watch(journal, unit, timeout);
    JobResult job = watch.follow(services.restart(unit, {}), usual_grace);
    if (!watch.is_stuck(job)) {
        return job;
    }
    const auto relief = watch.unstick();
    if (!relief) {
        // With the job queued, it comes back by itself once someone has got it to stop.
        services.restart(unit, {});
        throw UndoError(relief.error());
    }
    if (relief->empty()) {
        return watch.follow(services.wait(unit, {}), timeout);
    }
    job = JobWatch(journal, unit, timeout).follow(services.restart(unit, {}), timeout);
    for (const std::string& other : dependants) {
        if (job.ok() && !services.is_active(other)) {
            services.restart(other, timeout);
        }
    }
    return job;
}

Strings dependants_of(const std::string& unit, ServiceManager& services) {
    Strings units;
    for (const char* relation :
         {"RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo"}) {
        for (const std::string& other : services.related_units(unit, relation)) {
            if (services.is_active(other)) {
                add_once(units, other);
            }
        }
    }
    return units;
}

} // namespace stackrig
