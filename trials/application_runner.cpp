#include "trials/application_runner.hpp"

#include "engines/binaries.hpp"
#include "engines/engine_commands.hpp"
#include "host/lsm.hpp"
#include "host/mounts.hpp"
#include "trials/application_start.hpp"
#include "trials/exposure/program.hpp"
#include "trials/stand_in_paths.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// One private copy, from its first start until nothing is left of it.
class Copy {
public:
    Copy(Rig& rig, const LaunchSpec& spec, ApplicationHabits& habits)
        : rig_(rig), spec_(spec), habits_(habits), application_(application_in(spec)),
          commands_(spec.engine.applications.at(application_.form)), context_(new_context()) {}

    Attempt run() {
        Attempt attempt;
        std::vector<Journal::Entry> owed;
        for (const Template& words : {spec_.engine.tidy, commands_.remove}) {
            if (!words.empty()) {
                owed.push_back(rig_.journal().record(
                    undo::CleanUp{with_environment(context_.command(words)), "remove"}));
            }
        }
        if (const auto made = make(); !made) {
            attempt.fail(End::unprepared, made.error());
        } else {
            attempt = start();
        }
        if (spec_.relaunch && attempt.passed()) {
            attempt = as_later(start(), std::move(attempt), LifeEvent::relaunch);
        }
        for (; !owed.empty(); owed.pop_back()) {
            rig_.journal().insist_on(owed.back());
        }
        sweep(context_.id);
        remove_tree(context_.folder);
        return attempt;
    }

private:
    /// A search tries other versions of the file.
    static const Application& application_in(const LaunchSpec& spec) {
        if (spec.is_loosened) {
            return *spec.engine.loosened;
        }
        const Placement* own = first_that(spec.stack, [](const Placement& each) {
            return each.policy.origin.application != nullptr;
        });
        return own == nullptr ? *spec.engine.application : *own->policy.origin.application;
    }

    SandboxContext new_context() {
        const std::string id = rig_.new_id();
        const fs::path folder = rig_.folder() / id.substr(id.rfind('-') + 1);
        return {spec_.engine, id, folder, Secrets(spec_.engine),
                engine_values(spec_.engine, {{"id", {id}}, {"dir", {folder}}})};
    }

    Attempt start() { return start_application(context_, application_, spec_, habits_); }

    [[nodiscard]] bool keeps_user() const {
        return !(spec_.engine.baseline_lacks_user || spec_.is_loosened) ||
               std::ranges::any_of(spec_.stack, [](const Placement& each) {
                   const auto* rule = std::get_if<SettingsRule>(&each.policy.rule);
                   return rule != nullptr &&
                          std::ranges::any_of(rule->settings, &OtherSetting::sets_user);
               });
    }

    Expected<> make() {
        const fs::path& folder = context_.folder;
        fs::create_directory(folder);
        Options options = options_for(spec_.stack, folder);
        CopyBrief brief{.id = context_.id,
                        .folder = folder,
                        .flags = options.flags,
                        .keeps_user = keeps_user(),
                        .node = join(context_.values["node"], ""),
                        .oci_spec = spec_.oci_spec};
        if (habits_.is_job) {
            brief.gated_command =
                with({gate_point + "/" + gate_program, "--gate", gate_point + "/" + gate_fifo},
                     habits_.command);
            make_gate(folder / "gate");
        }
        const PrivateCopy copy = private_copy(application_, brief);
        context_.values["options"] = copy.words;
        for (const auto& [name, text] : copy.files) {
            options.files.push_back({folder / name, text});
        }
        edit_sandbox_files(spec_.stack, options.files);
        const Account owner = find_account(spec_.engine.user).value_or(Account{});
        for (const FileContent& file : options.files) {
            if (fchown(create_file(file.path, file.content, 0600).get(), owner.uid, owner.gid) !=
                0) {
                throw_errno("hand over " + file.path.string());
            }
        }
        for (const auto& [path, volume] : copy.volumes) {
            fs::create_directories(path);
            label_for_containers(path);
            if (chown(path.c_str(), volume.uid, volume.gid) != 0 ||
                chmod(path.c_str(), volume.mode) != 0) {
                throw_errno("hand over " + path.string());
            }
        }
        hand_over(folder, spec_.engine, {});
        return make_stand_in_paths(application_, folder).and_then([&] {
            const Template& words = spec_.engine.prepare;
            const Finished done =
                words.empty() ? Finished{Exit{}, {}, {}} : stackrig::run(context_.command(words));
            return require(done.ok(), "prepare failed with " + done.complaint());
        });
    }

    static void make_gate(const fs::path& folder) {
        fs::create_directory(folder);
        label_for_containers(folder);
        write_probe(folder / gate_program);
        if (mkfifo((folder / gate_fifo).c_str(), 0644) != 0) {
            throw_errno("make a FIFO in " + folder.string());
        }
    }

    Rig& rig_;
    const LaunchSpec& spec_;
    ApplicationHabits& habits_;
    const Application& application_;
    const ApplicationCommands& commands_;
    SandboxContext context_;
};

} // namespace

Expected<> ApplicationRunner::check_allowed() const {
    const Application& application = *engine_.application;
    if (!engine_.applications.contains(application.form)) {
        return because("this engine's file does not say how to run the application; leave --engine "
                       "out, or check the security fields alone with --fields-only");
    }
    // A runtime makes no source, as a unit's commands or Docker may.
    for (const fs::path& path : application.data) {
        if (application.form == Origin::Form::oci_config && !fs::exists(path)) {
            return because(
                printable("it mounts " + path.string() + ", which does not exist; make that"));
        }
    }
    return require(application.shared.empty() || rig_.options().allow_restart,
                   printable(fmt::format("no copy of it can be private, with {}{}",
                                         first_few(application.shared, 3), needs_consent)));
}

Expected<> ApplicationRunner::find_images() {
    const Application& application = *engine_.application;
    ImageConfig own;
    for (const std::string& image : engine_.image ? application.images : Strings{}) {
        const Template& describe = engine_.image->describe;
        const Finished found =
            run(run_command_of(engine_, describe.empty() ? engine_.image->exists : describe,
                               rig_.id(), {{"image", {image}}}));
        if (!found.ok()) {
            return because(
                fmt::format("its image {} is not here ({}), and the rig pulls nothing; pull "
                            "or build it, or give its archive with --image",
                            image, found.complaint()));
        }
        if (image == application.images.front() && !describe.empty()) {
            own = parse_image_config(found.out);
            habits_.runs_workload = command_of(application, own).empty();
        }
    }
    habits_.health_check = application.health_check.value_or(own.health_check);
    // An entrypoint that is not known cannot be called from a gate.
    const bool is_known =
        application.entrypoint || (engine_.image && !engine_.image->describe.empty());
    habits_.command = is_known ? command_of(application, own) : Strings{};
    if (habits_.runs_workload) {
        const std::string& workload = rig_.options().workload.command;
        habits_.is_job = true;
        habits_.command = {"/bin/sh", "-c", workload};
        return require(!workload.empty(),
                       "neither its file nor its image gives it a command; add one");
    }
    return {};
}

Attempt ApplicationRunner::launch(const LaunchSpec& spec) {
    if (spec.stays_at_gate) {
        ApplicationHabits held{.command = {"none"}, .is_job = true};
        return Copy(rig_, spec, held).run();
    }
    const bool is_first = !std::exchange(has_launched_, true);
    const bool was_job = habits_.is_job;
    ApplicationHabits seen = habits_;
    seen.may_be_slow_job = is_first;
    Attempt attempt = Copy(rig_, spec, seen).run();
    habits_.slowest = spec.is_baseline ? seen.slowest : habits_.slowest;
    if (!is_first || was_job || !seen.is_job || !rig_.options().workload.command.empty()) {
        return attempt;
    }
    if (habits_.command.empty()) {
        attempt.detail +=
            "; if it is a job, write its `command` into the file, so that the rig can "
            "hold it until it has been read";
        return attempt;
    }
    habits_.is_job = true;
    seen = habits_;
    return Copy(rig_, spec, seen).run();
}

Finding ApplicationRunner::test() const {
    Strings tests;
    if (!habits_.health_check.empty() || engine_.application->is_probed_by_engine) {
        tests.emplace_back("health check");
    }
    if (!rig_.options().workload.command.empty()) {
        tests.emplace_back("workload");
    }
    using enum Finding::Kind;
    return {habits_.is_job  ? ran_as_job
            : tests.empty() ? only_stayed_up
                            : ran_with_tests,
            {},
            with({engine_.name}, habits_.is_job ? Strings{} : tests)};
}

} // namespace stackrig
