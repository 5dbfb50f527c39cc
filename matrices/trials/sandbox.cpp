#include "matrices/trials/sandbox.hpp"

#include "engines/needs.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/lsm.hpp"
#include "matrices/trials/watch.hpp"

#include <algorithm>
#include <unistd.h>

namespace stackrig {
namespace {

class Sandbox {
public:
    Sandbox(Rig& rig, const Errand& errand)
        : rig_(rig), errand_(errand), engine_(errand.engine), id_(rig.new_id()),
          folder_(rig.folder() / id_), performance_(errand.workload.or_default()),
          options_(options_for(errand.stack, folder_)),
          values_{{"id", {id_}},
                  {"dir", {folder_}},
                  {"rootfs", {engine_.uses_rootfs() ? rig.rootfs() : ""}},
                  {"image", {rig.image()}},
                  {"script", {performance_.script()}},
                  {"workload", {"/bin/sh", "-c", performance_.script()}}} {}

    Attempt run() {
        attempt_.runner = name_of(errand_.launcher);
        const Template& last_resort = engine_.cleanup.empty() ? engine_.stop : engine_.cleanup;
        std::optional<Journal::Entry> cleanup;
        if (!last_resort.empty()) {
            cleanup =
                rig_.journal().record(undo::CleanUp{with_environment(command(last_resort, "/"))});
        }
        if (prepare()) {
            Watch watch(attempt_, errand_.timeout);
            drive(watch);
            watch.close();
        }
        if (cleanup && !attempt_.passed()) {
            Journal::undo(*cleanup);
        } else if (cleanup) {
            Journal::forget(*cleanup);
        }
        sweep(id_);
        remove_tree(folder_);
        return std::move(attempt_);
    }

private:
    [[nodiscard]] Command command(const Template& words, const fs::path& directory) const {
        return engine_command(expand(words, values_), id_, directory);
    }

    /// A command that no layer wraps.
    [[nodiscard]] Launch plainly(const Template& words) const {
        return {.id = id_, .command = command(words, folder_), .streams = {}};
    }

    bool prepare() {
        fs::create_directory(folder_);
        std::vector<FileContent> files = options_.files;
        if (!engine_.oci_spec.empty()) {
            const Bundle bundle{errand_.oci_spec, rig_.rootfs(), values_.at("workload")};
            files.push_back({folder_ / "config.json",
                             oci_config(bundle, rules_on(errand_.stack, Route::Kind::oci))});
        }
        for (const FileContent& file : files) {
            create_file(file.path, file.content);
        }
        if (!engine_.prepare.empty()) {
            const Finished done = stackrig::run(command(engine_.prepare, folder_), errand_.timeout);
            if (!done.ok()) {
                attempt_.fail(Attempt::End::unprepared, "prepare failed with " + done.complaint());
            }
        }
        // An engine whose root is not the host's must still own its folder.
        for (const Rule& rule : rules_on(errand_.stack, Route::Kind::launch)) {
            const auto* user_ns = std::get_if<UserNsRule>(&rule);
            if (user_ns != nullptr &&
                lchown(folder_.c_str(), user_ns->range().outside, user_ns->range().outside) != 0) {
                throw_errno("hand over " + folder_.string());
            }
        }
        return attempt_.passed();
    }

    [[nodiscard]] Launch wrapped() const {
        std::vector<Rule> rules = rules_on(errand_.stack, Route::Kind::launch);
        if (needs_base_domain(engine_) &&
            std::ranges::count(rules, LayerId::selinux, layer_of) == 0) {
            rules.emplace_back(base_domain());
        }
        const bool own = engine_.shape == Engine::Shape::command;
        return {.id = id_,
                .command = engine_command(launch_words(engine_, options_, values_), id_,
                                          own ? fs::current_path() : folder_),
                .streams = {},
                .rules = rules,
                .scratch = folder_};
    }

    void perform(Watch& watch, const Launch& launch, Runner runner, const Running* starter) {
        watch.perform(launch, runner, performance_, [&](const Running& running) {
            std::vector<pid_t> keepers = running.keepers();
            if (starter != nullptr) {
                append(keepers, starter->keepers());
            }
            return read_sandbox(engine_, {id_, folder_, keepers, errand_.with_filters});
        });
    }

    void drive(Watch& watch) {
        switch (engine_.shape) {
        case Engine::Shape::one_shot:
            perform(watch, wrapped(), errand_.launcher, nullptr);
            break;
        case Engine::Shape::life_cycle:
            live(watch);
            break;
        case Engine::Shape::command:
            watch.trace(wrapped(), errand_.launcher, errand_.workload.expected);
            break;
        case Engine::Shape::service:
            Launch check = plainly({"{workload}"});
            check.command.directory = fs::current_path();
            perform(watch, check, Runner::direct, nullptr);
            break;
        }
    }

    /// The start command may end once the sandbox is up, or last as long as it does.
    void await_ready(Watch& watch, Running& starter) {
        if (engine_.ready.empty()) {
            watch.judge(watch.wait_for(starter, watch.deadline()));
            return;
        }
        std::optional<Ending> ending;
        const auto settled = [&] {
            ending = watch.wait_for(starter, after(Milliseconds{1}));
            const auto left = std::chrono::ceil<Milliseconds>(watch.deadline() - Clock::now());
            return (ending && (ending->rejected || !ending->exit.ok())) ||
                   stackrig::run(command(engine_.ready, folder_), left).ok();
        };
        if (!wait_until(settled, watch.deadline())) {
            watch.judge(std::nullopt);
        } else if (ending) {
            watch.judge(ending);
        }
    }

    void live(Watch& watch) {
        const auto starter = watch.start(wrapped(), errand_.launcher);
        await_ready(watch, *starter);
        if (attempt_.passed()) {
            perform(watch, plainly(engine_.exec), Runner::direct, starter.get());
        }
        if (attempt_.passed() && !engine_.stop.empty()) {
            const auto stopper = watch.start(plainly(engine_.stop), Runner::direct);
            watch.judge(watch.wait_for(*stopper, watch.deadline()));
        }
    }

    Rig& rig_;
    const Errand& errand_;
    const Engine& engine_;
    std::string id_;
    fs::path folder_;
    Performance performance_;
    Options options_;
    Values values_;
    Attempt attempt_;
};

} // namespace

Strings launch_words(const Engine& engine, const Options& options, Values values) {
    if (engine.shape == Engine::Shape::command) {
        return engine.run;
    }
    values["options"] = options.flags;
    Strings words = options.prefix;
    append(words, expand(engine.launch(), values));
    return words;
}

Attempt run_sandbox(Rig& rig, const Errand& errand) {
    return Sandbox(rig, errand).run();
}

} // namespace stackrig
