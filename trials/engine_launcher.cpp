#include "trials/engine_launcher.hpp"

#include "engines/binaries.hpp"
#include "engines/image_archive.hpp"
#include "engines/rootfs.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/systemd.hpp"
#include "layers/surroundings_reader.hpp"
#include "trials/launch_watch.hpp"
#include "trials/service_life.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {

Expected<> EngineLauncher::reach_users_manager() {
    const auto account = find_account(engine_.user);
    if (engine_.shape != Engine::Shape::service || !account) {
        return {};
    }
    if (!is_present(account->runtime_directory() / "systemd/private")) {
        return because(fmt::format("the service manager of {0} does not run; start it with "
                                   "`loginctl enable-linger {0}`",
                                   account->name));
    }
    rig_.journal().record(undo::UsersManager{account->name});
    Systemd::connection().switch_to(*account);
    return {};
}

Expected<> EngineLauncher::begin_run() {
    if (!engine_.after_run.empty()) {
        rig_.journal().record(undo::CleanUp{
            with_environment(run_command_of(engine_, engine_.after_run, rig_.id())), "after-run"});
    }
    if (engine_.before_run.empty()) {
        return {};
    }
    const Finished done = run(run_command_of(engine_, engine_.before_run, rig_.id()));
    return require(done.ok(), "its before-run failed with " + done.complaint());
}

Expected<> EngineLauncher::make_ready() {
    if (auto met = reach_users_manager().and_then([&] { return check_needs(engine_); }); !met) {
        return met;
    }
    const TrialOptions& options = rig_.options();
    const bool is_application = engine_.shape == Engine::Shape::application;
    if (auto allowed = is_application ? application_.check_allowed() : Expected<>(); !allowed) {
        return allowed;
    }
    if (!is_application && (engine_.uses_rootfs() || (engine_.image && options.image.empty()))) {
        if (options.rootfs.empty() && !can_make_rootfs()) {
            return can_make_rootfs();
        }
        rig_.files().rootfs();
    }
    // What the sandboxes share is made before any job forks.
    if (engine_.uses("kernel")) {
        rig_.files().kernel();
    }
    if (engine_.uses("initramfs")) {
        rig_.files().packed_root();
    }
    for (const std::string& unit : stopped_services(engine_)) {
        if (!options.allow_restart) {
            return because(
                fmt::format("{} is stopped, and would have to be started{}", unit, needs_consent));
        }
        // Whatever it runs from now on is the rig's own.
        rig_.preconditions().may_restart(unit);
        if (auto started = rig_.host().start_service(unit); !started) {
            return started;
        }
    }
    if (const auto loaded =
            needs_base_domain(engine_) ? rig_.lsm().provide(base_domain()) : Expected<>();
        !loaded) {
        return because("there is no SELinux domain to run the baseline in: " + loaded.error());
    }
    return begin_run()
        .and_then([&] { return engine_.oci_spec.empty() ? Expected<>() : read_oci_spec(); })
        .and_then([&] {
            generation_ = is_application ? rig_.host().generation() : generation_;
            return is_application ? provide_image() : Expected<>();
        });
}

Expected<> EngineLauncher::read_oci_spec() {
    const std::string id = rig_.new_id();
    const fs::path folder = rig_.folder() / id;
    fs::create_directory(folder);
    hand_over(folder, engine_, {});
    const Finished done = run(engine_command(engine_, engine_.oci_spec, id, folder));
    oci_spec_ = read_untrusted(folder / "config.json").value_or("");
    if (!done.ok() || oci_spec_.empty()) {
        return because(
            fmt::format("`{}` wrote no config.json ({}); mend oci-spec in the engine file",
                        shell_line(engine_.oci_spec), done.complaint()));
    }
    return {};
}

Expected<> EngineLauncher::load_archive(const fs::path& archive) {
    const ImageCommands& commands = *engine_.image;
    const auto command = [&](const Template& words, const std::string& image) {
        return run_command_of(engine_, words, rig_.id(),
                              {{"image", {image}}, {"archive", {fs::absolute(archive)}}});
    };
    if (commands.load.empty() || commands.unload.empty()) {
        return because(
            "its file does not say how to load an archive; add `load` and `unload` to [image]");
    }
    bool lacks_one = false;
    for (const auto& [name, hash] : images_saved_in(archive)) {
        if (!run(command(commands.exists, name)).ok()) {
            lacks_one = true;
            rig_.files().loaded_images.insert(name);
            rig_.journal().record(undo::CleanUp{with_environment(command(commands.unload, name))});
        } else if (!rig_.files().loaded_images.contains(name) &&
                   (commands.describe.empty() ||
                    !contains(run(command(commands.describe, name)).out, hash))) {
            lacks_one = true;
            if (!in_lab()) {
                return because(fmt::format(
                    "it has an image {} already, whose place {} would take; leave that out, or {}",
                    name, archive.string(), use_lab()));
            }
        }
    }
    const Finished loaded =
        lacks_one ? run(command(commands.load, ""), Seconds{1800}) : Finished{Exit{}, {}, {}};
    return require(loaded.ok(),
                   "loading " + archive.string() + " failed with " + loaded.complaint());
}

Expected<> EngineLauncher::provide_image() {
    for (const fs::path& archive :
         engine_.image ? rig_.options().image_archives : std::vector<fs::path>{}) {
        if (auto loaded = load_archive(archive); !loaded) {
            return loaded;
        }
    }
    if (engine_.shape == Engine::Shape::application) {
        return application_.find_images();
    }
    if (!engine_.image) {
        return {};
    }
    const auto command = [&](const Template& words, const fs::path& archive = {}) {
        const bool takes_image = has(placeholders_in(join(words, " ")), "image-archive");
        return run_command_of(
            engine_, words, rig_.id(),
            {{"image", {rig_.files().image()}},
             {"archive", {archive}},
             {"image-archive", {takes_image ? rig_.files().image_archive() : ""}}});
    };
    const Finished found = run(command(engine_.image->exists));
    if (found.ok()) {
        return {};
    }
    if (!rig_.files().imports_image()) {
        return because(
            fmt::format("the engine does not have the image {} ({}); load it, or give --image a "
                        "tar archive of a root file system",
                        rig_.files().image(), found.complaint()));
    }
    const undo::CleanUp removal{with_environment(command(engine_.image->remove))};
    if (!rig_.host().edits().empty()) {
        // An edit may give the daemon another store of images, which need not be in its data root.
        rig_.host().owe_before_next_move(removal);
    } else if (!std::exchange(image_journalled_, true)) {
        rig_.journal().record(removal);
    }
    const Finished imported =
        run(command(engine_.image->import, rig_.files().archive()), Seconds{1800});
    return require(imported.ok(), "the image's import failed with " + imported.complaint());
}

Attempt EngineLauncher::launch(const LaunchRequest& request) {
    const auto began = Clock::now();
    LaunchSpec spec{request, engine_, oci_spec_, request.stack.empty()};
    spec.stack = request.stays_at_gate ? spec.stack : with_standing(spec.stack, engine_.standing);
    // Only a stack around the engine binds its one-time work, and only a lab can have that undone.
    if (rig_.options().is_throwaway && !engine_.lab.reset.empty() &&
        std::ranges::any_of(request.stack,
                            [](const auto& each) { return each.route.wraps_launch(); })) {
        run_or_throw({{"sh", "-ec", engine_.lab.reset}});
    }
    note_new_launch();
    std::optional<LaunchWatch> watch;
    if (engine_.shape == Engine::Shape::service) {
        spec.watch = &watch.emplace(true);
        watch->follow_cgroup(Systemd::connection().property(engine_.unit, "Unit", "Id"));
    }
    HostState& host = rig_.host();
    Attempt result;
    const auto failure = host.move_to(spec.stack, restart_timeout(spec));
    const bool restarted = std::exchange(generation_, host.generation()) != host.generation();
    if (watch && restarted) {
        // Until its new start it ran under another stack.
        watch->ignore_before(Clock::time_point(std::chrono::microseconds(
            parse_number<std::int64_t>(Systemd::connection().property(
                                           engine_.unit, "Unit", "InactiveExitTimestampMonotonic"))
                .value_or(0))));
    }
    if (failure) {
        result.fail(*failure);
        if (watch) {
            watch->write_into(result);
        }
    } else if (const auto image = restarted ? provide_image() : Expected<>(); !image) {
        generation_ = -1;
        result.fail(End::unprepared, image.error());
    } else if (restarted && engine_.shape == Engine::Shape::service) {
        result = await_service(rig_, spec);
    } else if (engine_.shape == Engine::Shape::application) {
        result = application_.launch(spec);
    } else {
        result = run_sandboxes(rig_, spec);
    }
    if (spec.relaunch && engine_.shape == Engine::Shape::service && result.passed()) {
        result = live_through(rig_, spec, std::move(result));
    }
    result.commands.insert(result.commands.begin(), host.edits().begin(), host.edits().end());
    rig_.tally->launches += std::ssize(result.launches());
    rig_.tally->milliseconds += since(began).count();
    return result;
}

Attempt EngineLauncher::run_canary(Runner launcher) {
    Engine canary = command_engine({"/bin/sh", "-c", ":"});
    canary.user = engine_.user;
    canary.runs_here = false;
    if (!engine_.has_launch_route()) {
        // A daemon's children come from systemd, not from the rig.
        launcher = default_launcher();
        canary.routes.clear();
    }
    return run_sandbox(rig_, {{.stack = {}, .launcher = launcher}, canary, ""});
}

} // namespace stackrig
