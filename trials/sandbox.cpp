#include "trials/sandbox.hpp"

#include "engines/binaries.hpp"
#include "engines/engine_commands.hpp"
#include "engines/json_fields.hpp"
#include "engines/rootfs.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/lsm.hpp"
#include "host/process.hpp"
#include "host/systemd.hpp"
#include "layers/surroundings_reader.hpp"
#include "runners/placement.hpp"
#include "trials/driver.hpp"
#include "trials/stand_in_paths.hpp"

#include <fmt/format.h>
#include <span>
#include <unistd.h>
#include <utility>

namespace stackrig {
namespace {

/// With no `used` folder, it gets a new one.
SandboxContext context_for(Rig& rig, const Engine& engine, const std::string& script,
                           const fs::path& used) {
    const std::string id = rig.new_id();
    // A Unix socket's path has 107 letters at most, and a network device's name 15.
    const std::string short_id = id.substr(id.rfind('-') + 1);
    const fs::path folder = used.empty() ? rig.folder() / short_id : used;
    return {engine, id, folder, Secrets(engine),
            engine_values(engine, {{"id", {id}},
                                   {"dir", {folder}},
                                   {"rootfs", {engine.uses_rootfs() ? rig.files().rootfs() : ""}},
                                   {"image", {rig.files().image()}},
                                   {"tap", {"rig-" + short_id}},
                                   {"kernel", {engine.uses("kernel") ? rig.files().kernel() : ""}},
                                   {"initramfs", {folder / "initramfs"}},
                                   {"script", {script}},
                                   {"workload", {"/bin/sh", "-c", script}}})};
}

class Sandbox {
public:
    Sandbox(Rig& rig, const LaunchSpec& spec, const fs::path& used_folder = {})
        : rig_(rig), spec_(spec), engine_(spec.engine), protocol_(spec.workload.or_default()),
          context_(context_for(rig, engine_, protocol_.script(), used_folder)),
          options_(options_for(spec.stack, context_.folder)) {}

    [[nodiscard]] const fs::path& folder() const { return context_.folder; }

    /// Afterwards the folder holds only what the engine has left there.
    Attempt run() {
        attempt_.sandbox_id = context_.id;
        attempt_.runner = name_of(spec_.launcher);
        const auto tidy = owe(engine_.tidy, "tidy");
        const auto cleanup = owe(engine_.cleanup, engine_.cleans_up_by_stop ? "stop" : "cleanup");
        const bool prepared = prepare();
        if (prepared) {
            LaunchMonitor monitor(attempt_, spec_, protocol_, context_.secrets,
                                  engine_.shape == Engine::Shape::command);
            drive(monitor);
            monitor.close();
        }
        if (cleanup && !attempt_.passed()) {
            // A stop is written for a sandbox that runs, and this one may never have started.
            take_back(*cleanup, prepared && !engine_.cleans_up_by_stop);
        } else if (cleanup) {
            Journal::forget(*cleanup);
        }
        sweep(context_.id);
        if (tidy) {
            take_back(*tidy, attempt_.passed() || (prepared && !engine_.prepare.empty()));
        }
        take_back_files();
        attempt_.left_state |= has_left_a_mounted_path();
        hide_secrets();
        return std::move(attempt_);
    }

private:
    std::optional<Journal::Entry> owe(const Template& words, const std::string& key) {
        if (words.empty()) {
            return std::nullopt;
        }
        return rig_.journal().record(
            undo::CleanUp{with_environment(context_.command(words)), key, spec_.timeout});
    }

    void take_back(const Journal::Entry& entry, bool must_pass) {
        if (must_pass) {
            rig_.journal().insist_on(entry);
        } else {
            rig_.journal().undo(entry);
        }
    }

    void write_files() {
        fs::create_directory(context_.folder);
        std::vector<FileContent> files = options_.files;
        for (const auto& [name, text] : engine_.files) {
            files.push_back({context_.folder / name, expand_text(text, context_.values)});
        }
        if (!engine_.oci_spec.empty()) {
            const Bundle bundle{spec_.oci_spec, rig_.files().rootfs(),
                                context_.values.at("workload")};
            files.push_back({context_.folder / bundle_config_name, oci_config(bundle)});
        }
        for (FileContent& file : engine_.extra_fields.empty() ? std::span<FileContent>() : files) {
            if (file.path.filename() == engine_.document()) {
                file.content = with_json_fields(file.content, engine_.extra_fields, Lists::extend);
            }
        }
        edit_sandbox_files(spec_.stack, files);
        for (const FileContent& file : files) {
            create_file(file.path, file.content);
            own_files_.push_back(file.path);
        }
        if (engine_.uses("initramfs")) {
            make_initramfs(rig_.files().packed_root(), protocol_.script(),
                           own_files_.emplace_back(context_.values.at("initramfs")[0]));
        }
        // It is written for the rig's sake, and Docker will not write over one.
        if (!engine_.id_file.empty()) {
            own_files_.push_back(context_.folder / engine_.id_file);
        }
    }

    void take_back_files() {
        // Only names in the folder itself, since the engine may have made a link of any below it.
        // If it has made one of the folder, what lies behind that is not the rig's to touch.
        if (fs::is_symlink(context_.folder)) {
            return;
        }

        for (const fs::path& entry : list_directory(context_.folder)) {
            if (has(own_files_, entry)) {
                remove_tree(entry);
            } else if (entry.filename() != engine_.state_root || rmdir(entry.c_str()) != 0) {
                attempt_.left_state = true;
            }
        }
    }

    /// Only a second start shows whether that is one sandbox's, or every sandbox's.
    [[nodiscard]] bool has_left_a_mounted_path() const {
        return std::ranges::any_of(attempt_.settled_processes(), [](const ProcessPosture& each) {
            const auto& bound = each.threads.front().bound;
            return bound &&
                   std::ranges::any_of(*bound, is_left_by_launch, &BoundPaths::value_type::second);
        });
    }

    bool prepare() {
        write_files();
        if (const auto made = engine_.application && !engine_.application->volumes.empty()
                                  ? make_stand_in_paths(*engine_.application, context_.folder)
                                  : Expected<>();
            !made) {
            attempt_.fail(End::unprepared, made.error());
        }
        // `prepare` runs outside any map of IDs.
        hand_over(context_.folder, engine_, {});
        if (!engine_.prepare.empty()) {
            const Command command = context_.command(engine_.prepare);
            attempt_.commands.push_back(printable(shell_line(command.words)));
            Finished done = stackrig::run(command, spec_.timeout);
            if (!done.ok()) {
                done.out = context_.secrets.hidden_in(done.out);
                done.err = context_.secrets.hidden_in(done.err);
                attempt_.fail(End::unprepared, "prepare failed with " + done.complaint());
            }
        }
        hand_over(context_.folder, engine_, spec_.stack);
        return attempt_.passed();
    }

    [[nodiscard]] LaunchPlan wrapped() const {
        UnitPart part;
        bool has_domain = !needs_base_domain(engine_);
        for (const Placement& placement : spec_.stack) {
            if (placement.route.wraps_launch()) {
                part.add(placement);
                has_domain = has_domain || placement.policy.layer() == LayerId::selinux;
            }
        }
        if (!has_domain) {
            part.rules.emplace_back(base_domain());
        }
        LaunchPlan launch{.id = context_.id,
                          .command = context_.command({}),
                          .streams = {},
                          .rules = part.rules,
                          .lines = part.lines,
                          .scratch = context_.folder,
                          .user = find_account(engine_.user),
                          .group_id = spec_.group_id};
        launch.command.words = engine_.shape == Engine::Shape::service
                                   ? context_.values.at("workload")
                                   : launch_words(engine_, options_, context_.values);
        if (engine_.runs_here &&
            (engine_.shape == Engine::Shape::command || engine_.shape == Engine::Shape::service)) {
            launch.command.directory = fs::current_path();
        }
        return launch;
    }

    void drive(LaunchMonitor& monitor) {
        if (engine_.shape == Engine::Shape::command) {
            monitor.trace(wrapped(), spec_.launcher, spec_.workload.expected);
        } else {
            Driver(context_, attempt_, protocol_, monitor, spec_).drive(wrapped());
        }
    }

    /// An engine may put a secret on the command line of a process that it starts.
    void hide_secrets() {
        for (std::string& command : attempt_.commands) {
            command = context_.secrets.hidden_in(command);
        }
        for (Reading& reading : attempt_.readings) {
            for (std::vector<ProcessPosture>* processes :
                 {&reading.engine, &reading.workload, &reading.helpers}) {
                for (ProcessPosture& process : *processes) {
                    process.command = context_.secrets.hidden_in(process.command);
                }
            }
        }
    }

    Rig& rig_;
    const LaunchSpec& spec_;
    const Engine& engine_;
    WorkloadProtocol protocol_;
    SandboxContext context_;
    Options options_;
    std::vector<fs::path> own_files_;
    Attempt attempt_;
};

/// The rig has one thread, so each sandbox is started from where the one before it waits.
class SandboxGroup {
public:
    SandboxGroup(Rig& rig, LaunchSpec spec) : rig_(rig), spec_(std::move(spec)) {}

    Attempt run() {
        const Placement* limit = shared_limit();
        spec_.group_id = limit == nullptr ? "" : rig_.new_id();
        const bool in_slice = limit != nullptr && limit->runner == Runner::systemd;
        if (in_slice) {
            Systemd::connection().start_transient(
                spec_.group_id + ".slice",
                {{"TasksMax", std::get<PidsMaxRule>(limit->policy.rule).max}});
        }
        Attempt first = launch(1);
        if (in_slice) {
            Systemd::connection().discard(spec_.group_id + ".slice");
        } else if (limit != nullptr) {
            sweep(spec_.group_id);
        }
        if (failure_) {
            first.end = failure_->end;
            first.detail = failure_->detail;
        }
        first.beside = others_;
        return first;
    }

private:
    /// A limit on the launch is deployed on the one service that starts all the sandboxes.
    [[nodiscard]] const Placement* shared_limit() const {
        return first_that(spec_.stack, [](const Placement& each) {
            return each.route.wraps_launch() && each.policy.layer() == LayerId::pids_max;
        });
    }

    Attempt launch(int number) {
        LaunchSpec own = spec_;
        own.relaunch = spec_.relaunch && number == 1;
        own.at_gate = [&](const std::function<void()>& release) {
            waiting_.push_back(release);
            if (number < spec_.concurrent) {
                others_.push_back(std::make_shared<const Attempt>(launch(number + 1)));
            }
            for (const auto& each : std::exchange(waiting_, {})) {
                each();
            }
        };
        Attempt attempt = run_sandbox(rig_, own);
        if (!attempt.passed() && !failure_) {
            failure_ = Attempt();
            // The route has taken the first, so a later one that cannot start has run into the
            // limit.
            const bool is_crowded_out =
                number > 1 && !spec_.group_id.empty() && attempt.end == End::rejected;
            failure_->fail(
                is_crowded_out ? End::failed : attempt.end,
                fmt::format("sandbox {} of {}: {}", number, spec_.concurrent, attempt.detail));
        }
        return attempt;
    }

    Rig& rig_;
    LaunchSpec spec_;
    std::vector<std::function<void()>> waiting_;
    std::vector<std::shared_ptr<const Attempt>> others_;
    std::optional<Attempt> failure_;
};

} // namespace

void hand_over(const fs::path& folder, const Engine& engine, const Stack& stack) {
    const Account owner = find_account(engine.user).value_or(Account{});
    std::uint32_t shift = 0;
    for (const Rule& rule : launch_rules(stack)) {
        const auto* user_ns = std::get_if<UserNsRule>(&rule);
        shift = user_ns == nullptr ? shift : user_ns->range().outside;
    }
    if (lchown(folder.c_str(), shift + owner.uid, shift + owner.gid) != 0) {
        throw_errno("hand over " + folder.string());
    }
}

Strings launch_words(const Engine& engine, const Options& options, Values values) {
    if (engine.shape == Engine::Shape::command) {
        return engine.run;
    }
    values["options"] =
        with(engine.uses("engine-args") ? Strings{} : engine.extra_words, options.flags);
    Strings words = options.prefix;
    Template launch = engine.launch();
    std::erase_if(launch, [&](const std::string& usual) {
        return has(engine.replaceable, usual) &&
               std::ranges::any_of(options.flags, [&](const std::string& word) {
                   return is_flag(word, usual.substr(0, usual.find('=')));
               });
    });
    append(words, expand(launch, values));
    return words;
}

Attempt run_sandbox(Rig& rig, const LaunchSpec& spec) {
    Sandbox sandbox(rig, spec);
    Attempt attempt = sandbox.run();
    if (spec.relaunch && attempt.passed() && attempt.left_state) {
        const auto began = std::chrono::system_clock::now();
        note_new_launch();
        attempt = as_later(Sandbox(rig, spec, sandbox.folder()).run(), std::move(attempt),
                           LifeEvent::relaunch);
        attempt.began = began;
    }
    remove_tree(sandbox.folder());
    return attempt;
}

Attempt run_sandboxes(Rig& rig, const LaunchSpec& spec) {
    return spec.concurrent == 1 ? run_sandbox(rig, spec) : SandboxGroup(rig, spec).run();
}

} // namespace stackrig
