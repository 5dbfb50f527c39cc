#include "trials/service_life.hpp"

#include "host/command.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/systemd.hpp"
#include "trials/launch_watch.hpp"
#include "trials/service_files.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// Puts empty directories in the place of a service's state, while the service is stopped.
class EmptyState {
public:
    explicit EmptyState(Rig& rig) : rig_(rig) {}

    void set_aside(const std::vector<fs::path>& directories) {
        for (const fs::path& directory : directories) {
            const std::string kept = directory.string() + ".kept-" + random_hex(8);
            entries_.push_back(rig_.journal().record(
                undo::CleanUp{{"sh", "-c", R"([ ! -e "$1" ] || { rm -rf "$0" && mv "$1" "$0"; })",
                               directory, kept}}));
            run_or_throw({{"sh", "-c",
                           R"(mv "$0" "$1" && mkdir "$0" && chown --reference="$1" "$0" &&
                              chmod --reference="$1" "$0" && { chcon --reference="$1" "$0" || :; })",
                           directory, kept}});
        }
    }

    void put_back() {
        for (; !entries_.empty(); entries_.pop_back()) {
            rig_.journal().insist_on(entries_.back());
        }
    }

    [[nodiscard]] bool is_in_place() const { return !entries_.empty(); }

private:
    Rig& rig_;
    std::vector<Journal::Entry> entries_;
};

class ServiceLife {
public:
    ServiceLife(Rig& rig, const LaunchSpec& spec, ServiceFiles files)
        : rig_(rig), spec_(spec), unit_(spec.engine.unit), files_(std::move(files)), empty_(rig) {}

    Attempt go_through(LifeEvent event) {
        const auto began = std::chrono::system_clock::now();
        Attempt result;
        spec_.watch->move_on();
        if (const auto failure = cause(event)) {
            result.fail(*failure);
            spec_.watch->write_into(result);
        } else {
            result = await_service(rig_, spec_);
        }

        result.began = began;
        result.commands.insert(result.commands.begin(), event == LifeEvent::relaunch
                                                            ? "stop and start " + unit_
                                                            : unit_ + ": " + phrase_for(event));
        return result;
    }

    /// For a life that has ended early.
    void tidy_up() {
        if (empty_.is_in_place()) {
            cause(LifeEvent::relaunch);
        }
    }

private:
    std::optional<ApplyFailure> cause(LifeEvent event) {
        const auto put_back = [this] { empty_.put_back(); };
        Interruption interruption{.crash = event == LifeEvent::crash,
                                  .while_stopped = put_back,
                                  .if_it_stays_down = put_back};
        if (event == LifeEvent::reload) {
            return send({"systemctl", "reload", "--", unit_});
        }
        if (event == LifeEvent::log_rotation) {
            Strings words{"logrotate", "--force", "--state", rig_.folder() / "logrotate.state"};
            std::ranges::copy(files_.rotation_configs(), std::back_inserter(words));
            return send(words);
        }
        if (event == LifeEvent::crash) {
            // The rig has done the killing, and what the stop commands then find is chance.
            interruption.while_stopped = [this] {
                empty_.put_back();
                spec_.watch->ignore_before(Clock::now());
            };
        }
        if (event == LifeEvent::first_start) {
            interruption.while_stopped = [this] { empty_.set_aside(files_.state); };
        }
        return rig_.host().stop_and_start(unit_, restart_timeout(spec_), interruption);
    }

    std::optional<ApplyFailure> send(const Strings& command) {
        if (const Finished done = run({command}, restart_timeout(spec_)); !done.ok()) {
            return ApplyFailure{ApplyFailure::Kind::failed,
                                command.front() + " failed with " + done.complaint()};
        }
        await_quiet();
        return std::nullopt;
    }

    /// Most such commands only send a signal, and the service then replaces its workers.
    void await_quiet() {
        std::vector<pid_t> last;
        auto changed = Clock::now();
        const auto is_quiet = [&] {
            std::vector<pid_t> now =
                mapped(rig_.journal().services().processes(unit_), &Process::pid);
            if (std::exchange(last, now) != now) {
                changed = Clock::now();
            }
            return since(changed) >= Milliseconds{700};
        };
        wait_until(is_quiet, after(Seconds{5}));
    }

    Rig& rig_;
    const LaunchSpec& spec_;
    const std::string& unit_;
    ServiceFiles files_;
    EmptyState empty_;
};

} // namespace

LifePlan plan_life(const std::string& unit) {
    const ServiceFiles files = ServiceFiles::of(unit);
    LifePlan plan;
    const auto add = [&](LifeEvent event, const Expected<>& possible) {
        const auto tried =
            require(in_lab(), "it could harm a live service, and is tried only in the lab")
                .and_then([&] { return possible; });
        if (tried) {
            plan.events.push_back(event);
        } else {
            plan.untried[event] = tried.error();
        }
    };
    if (UnitProperties::of(unit)["CanReload"] == "yes") {
        plan.events.push_back(LifeEvent::reload);
    }
    if (!files.rotation_configs().empty()) {
        add(LifeEvent::log_rotation,
            require(find_program("logrotate").has_value(), "logrotate is not installed"));
    }
    add(LifeEvent::crash, {});
    add(LifeEvent::first_start,
        require(!files.state.empty(), "the rig found no directory in which it keeps state"));
    return plan;
}

Attempt await_service(Rig& rig, const LaunchSpec& spec) {
    Attempt result;
    wait_until([&] { return (result = run_sandbox(rig, spec)).passed(); },
               after(std::min<Milliseconds>(spec.timeout, Seconds{10})));
    return result;
}

Attempt live_through(Rig& rig, const LaunchSpec& spec, Attempt started) {
    ServiceLife life(
        rig, spec, rig.options().whole_life ? ServiceFiles::of(spec.engine.unit) : ServiceFiles{});
    std::vector<LifeEvent> events = spec.events;
    events.push_back(LifeEvent::relaunch);
    Attempt last = std::move(started);
    for (auto event = events.begin(); event != events.end() && last.passed(); ++event) {
        last = as_later(life.go_through(*event), last, *event);
    }
    life.tidy_up();
    return last;
}

} // namespace stackrig
