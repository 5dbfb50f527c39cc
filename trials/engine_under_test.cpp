#include "trials/engine_under_test.hpp"

#include "engines/binaries.hpp"
#include "engines/needs.hpp"
#include "engines/rootfs.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/progress.hpp"
#include "runners/neighbours.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

const std::string needs_consent = "; allow that with --allow-restart, or use --lab";

/// For a launch whose usual length is not known yet, and for restarts.
constexpr Seconds first_timeout{120};

} // namespace

EngineUnderTest::EngineUnderTest(Rig& rig, Engine engine, Runner launcher, bool reads_filters)
    : rig_(rig), engine_(std::move(engine)), launcher_(launcher), reads_filters_(reads_filters),
      available_(make_ready()) {}

Expected<> EngineUnderTest::make_ready() {
    if (auto met = check_needs(engine_); !met) {
        return met;
    }
    const TrialOptions& options = rig_.options();
    if (engine_.uses_rootfs() || (engine_.image && options.image.empty())) {
        if (options.rootfs.empty() && !can_make_rootfs()) {
            return can_make_rootfs();
        }
        rig_.rootfs();
    }
    // What the sandboxes share is made before any job forks.
    if (engine_.uses("kernel")) {
        rig_.kernel();
    }
    if (engine_.uses("initramfs")) {
        rig_.packed_root();
    }
    for (const std::string& unit : stopped_services(engine_)) {
        if (!options.allow_restart) {
            return because(
                fmt::format("{} is stopped, and would have to be started{}", unit, needs_consent));
        }
        // Whatever it runs from now on is the rig's own.
        rig_.may_restart(unit);
        if (auto started = rig_.host().start_service(unit); !started) {
            return started;
        }
    }
    if (const auto loaded =
            needs_base_domain(engine_) ? rig_.lsm().provide(base_domain()) : Expected<>();
        !loaded) {
        return because("there is no SELinux domain to run the baseline in: " + loaded.error());
    }
    return engine_.oci_spec.empty() ? Expected<>() : read_oci_spec();
}

Expected<> EngineUnderTest::read_oci_spec() {
    const std::string id = rig_.new_id();
    const fs::path folder = rig_.folder() / id;
    fs::create_directory(folder);
    const Finished done = run(engine_command(engine_, engine_.oci_spec, id, folder));
    oci_spec_ = read_untrusted(folder / "config.json").value_or("");
    if (!done.ok() || oci_spec_.empty()) {
        return because(
            fmt::format("`{}` wrote no config.json ({}); mend oci-spec in the engine file",
                        shell_line(engine_.oci_spec), done.complaint()));
    }
    return {};
}

Expected<> EngineUnderTest::can_try(const Placement& placement) {
    auto possible =
        available_.and_then([&] { return rig_.host_supports(placement.policy); }).and_then([&] {
            return runner_supports(placement);
        });
    if (const auto* others = std::get_if<SettingsRule>(&placement.policy.rule);
        possible && others != nullptr && placement.runner == Runner::systemd) {
        possible = rig_.verify_settings(*others);
    }
    if (!possible || !placement.route.host_wide()) {
        return possible;
    }
    if (!rig_.options().allow_restart) {
        return because("this route edits the host's settings, and may restart a service" +
                       needs_consent);
    }
    // A daemon that is down cannot be asked, and can have started nothing.
    possible = rig_.host().has_failed() ? possible : check_no_neighbours(engine_, rig_.id());
    for (const std::string& unit : placement.route.then_restart) {
        possible = possible ? rig_.may_restart(unit) : possible;
    }
    return possible ? rig_.may_restart(placement.route.unit) : possible;
}

Runner EngineUnderTest::launcher_for(const Stack& stack) const {
    for (const Placement& placement : stack) {
        if (placement.route.wraps_launch()) {
            return placement.runner;
        }
    }
    return launcher_;
}

Milliseconds EngineUnderTest::timeout() const {
    constexpr int slack = 10;
    return rig_.options().timeout.value_or(
        slowest_baseline_ ? std::max<Milliseconds>(Seconds{10}, *slowest_baseline_ * slack)
                          : first_timeout);
}

Milliseconds EngineUnderTest::restart_timeout() const {
    return std::max<Milliseconds>(timeout(), first_timeout);
}

Expected<> EngineUnderTest::provide_image() {
    if (!engine_.image) {
        return {};
    }
    const auto command = [&](const Template& words, const fs::path& archive = {}) {
        return engine_command(
            engine_, expand(words, {{"image", {rig_.image()}}, {"archive", {archive}}}), rig_.id());
    };
    const Finished found = run(command(engine_.image->exists));
    if (found.ok()) {
        return {};
    }
    if (!rig_.imports_image()) {
        return because(
            fmt::format("the engine does not have the image {} ({}); load it, or give --image a "
                        "tar archive of a root file system",
                        rig_.image(), found.complaint()));
    }
    // A later import goes to a data root that a route has moved, and is removed with that.
    if (!std::exchange(image_journalled_, true) && rig_.host().edits().empty()) {
        rig_.journal().record(undo::CleanUp{with_environment(command(engine_.image->remove))});
    }
    const Finished imported = run(command(engine_.image->import, rig_.archive()), Seconds{1800});
    return require(imported.ok(), "the image's import failed with " + imported.complaint());
}

LaunchSpec EngineUnderTest::spec_for(const Stack& stack, Runner launcher) const {
    const bool with_filters =
        reads_filters_ && (stack.empty() || has_layer(stack, LayerId::seccomp));
    return {engine_, stack, launcher, rig_.options().workload, timeout(), oci_spec_, with_filters};
}

Attempt EngineUnderTest::attempt(const Stack& stack, Runner launcher, Capture::Channel output) {
    LaunchSpec spec = spec_for(stack, launcher);
    spec.output = output;
    spec.relaunch = relaunches_;
    return carry_out(spec);
}

Attempt EngineUnderTest::launch(const Stack& stack, Runner launcher) {
    return carry_out(spec_for(stack, launcher));
}

Attempt EngineUnderTest::carry_out(const LaunchSpec& spec) {
    HostState& host = rig_.host();
    Attempt result;
    const auto failure = host.move_to(spec.stack, restart_timeout());
    const bool restarted = std::exchange(generation_, host.generation()) != host.generation();
    if (failure) {
        result.fail(*failure);
    } else if (const auto image = restarted ? provide_image() : Expected<>(); !image) {
        generation_ = -1;
        result.fail(Attempt::End::unprepared, image.error());
    } else if (restarted && engine_.shape == Engine::Shape::service) {
        result = await_service(spec);
    } else {
        result = run_sandbox(rig_, spec);
    }
    if (spec.relaunch && engine_.shape == Engine::Shape::service && result.passed()) {
        result = as_relaunch(relaunch_service(spec), result);
    }
    launches_ += static_cast<int>(result.launches().size());
    result.commands.insert(result.commands.begin(), host.edits().begin(), host.edits().end());
    return result;
}

/// systemd calls most services started before they can answer.
Attempt EngineUnderTest::await_service(const LaunchSpec& spec) {
    Attempt result;
    wait_until([&] { return (result = run_sandbox(rig_, spec)).passed(); },
               after(std::min<Milliseconds>(timeout(), Seconds{10})));
    return result;
}

std::optional<Posture> EngineUnderTest::read_canary(Runner launcher) {
    Engine canary = command_engine({"/bin/sh", "-c", ":"});
    if (!engine_.has_launch_route()) {
        // A daemon's children come from systemd, not from the rig.
        launcher = default_launcher();
        canary.routes.clear();
    }
    const Threads threads =
        run_sandbox(rig_, {canary, {}, launcher, {}, first_timeout, "", false}).settled_threads();
    return threads.empty() ? std::nullopt : std::optional(threads.front());
}

const Baseline& EngineUnderTest::baseline(Runner launcher) {
    // Flakiness shows only in numbers, so a quick engine gets more runs than a slow one.
    constexpr std::size_t fewest_runs = 3;
    constexpr std::size_t most_runs = 10;
    const auto [entry, fresh] = baselines_.try_emplace(launcher);
    Baseline& baseline = entry->second;
    if (!fresh) {
        return baseline;
    }
    progress(engine_.name + ": baseline");
    const Deadline enough = after(Seconds{1});
    Milliseconds slowest{};
    for (auto& runs = baseline.runs;
         baseline.sound && runs.size() < (Clock::now() < enough ? most_runs : fewest_runs);) {
        const Attempt& run = runs.emplace_back(launch({}, launcher));
        slowest = std::max(slowest, Milliseconds{run.milliseconds});
        if (!run.passed()) {
            baseline.sound = because((runs.size() == 1 ? "the baseline fails, with no layer added: "
                                                       : "the baseline fails now and then: ") +
                                     run.detail);
        } else if (!run.saw_engine()) {
            baseline.sound =
                because("no process of the baseline is the engine process; check [process] in the "
                        "engine file, and that the engine passes on its standard input");
        }
    }
    if (baseline.sound) {
        slowest_baseline_ = std::max(slowest_baseline_.value_or(slowest), slowest);
        const auto inherited = read_canary(launcher);
        baseline.inherited = inherited.value_or(Posture{});
        if (!inherited) {
            baseline.sound =
                because("a canary could not be read, so what the host passes on is unknown");
        }
    }
    if (baseline.sound && rig_.options().relaunch && !relaunches_ && !no_relaunch_ &&
        may_relaunch(baseline)) {
        try_relaunch(baseline, launcher);
    }
    return baseline;
}

void EngineUnderTest::note_flaky(const std::string& why) {
    const std::string lead = "the workload fails now and then: ";
    flaky_ = flaky_.value_or(why.starts_with(lead) ? why : lead + why);
}

void EngineUnderTest::close() {
    for (auto& [launcher, baseline] : baselines_) {
        if (baseline.sound) {
            if (const Attempt& last = baseline.runs.emplace_back(launch({}, launcher));
                !last.passed()) {
                note_flaky(last.detail);
            }
        }
    }
}

EngineRecord EngineUnderTest::record() const {
    EngineRecord record{.name = engine_.name,
                        .arguments = engine_.arguments,
                        .version = {},
                        .programs = {},
                        .baselines = {}};
    if (available_ && !engine_.version.empty()) {
        const Strings words = expand(engine_.version, supplied_values(engine_));
        const Strings lines = split(run(engine_command(engine_, words, rig_.id())).out, "\n");
        record.version = lines.empty() ? "" : printable(lines.front());
    }
    for (const fs::path& program : available_ ? programs_of(engine_) : std::vector<fs::path>{}) {
        record.programs[program] = sha256_of_file(program);
    }
    for (const auto& [launcher, baseline] : baselines_) {
        for (const Attempt& run : baseline.runs) {
            record.baselines.push_back(run.record("baseline"));
        }
    }
    return record;
}

} // namespace stackrig
