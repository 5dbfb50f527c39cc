
#include "engines/binaries.hpp"
#include "engines/engine_commands.hpp"
#include "engines/rootfs.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/process.hpp"
#include "host/systemd.hpp"
#include <algorithm>

namespace stackrig {
namespace {

/// A template with no instance, as user@.service is, stands for that of the engine's user.
std::string unit_needed(const Engine& engine, const Need& need) {
    const auto account = find_account(engine.user);
    return replace_all(need.what[0], "@.", "@" + std::to_string(account ? account->uid : 0) + ".");
}

Finished run_need(const Engine& engine, const Need& need) {
    const Strings words = expand(need.what, supplied_values(engine));
    const bool is_plain = engine.given_programs.empty() && engine.user.empty();
    return run(is_plain ? Command{words} : engine_command(engine, words, "", {}));
}

Expected<> check_need(const Engine& engine, const Need& need) {
    const std::string& name = need.what.front();
    switch (need.kind) {
    case Need::Kind::program:
        return require(path_of(need).has_value(), name + " is not installed");
    case Need::Kind::file:
        return require(path_of(need).has_value(), "no --binary gives " + name);
    case Need::Kind::service:
        if (!Systemd::is_running()) {
            return because(name + " needs systemd, which does not run here" +
                           (is_x86_64 ? " (--lab has it)" : ""));
        }
        if (Systemd::connection().property(unit_needed(engine, need), "Unit", "LoadState") !=
            "loaded") {
            return because("there is no unit " + name);
        }
        return {};
    case Need::Kind::argument:
        // In the lab there is only the rig's own to choose.
        return require(in_lab() || std::ranges::any_of(engine.extra_words,
                                                       [&](const std::string& word) {
                                                           return is_flag(word, name);
                                                       }),
                       "no --engine-arg gives " + name);
    case Need::Kind::command:
        break;
    }
    if (engine.constants.contains(need.keep)) {
        return {};
    }
    const Finished test = run_need(engine, need);
    if (need.keep.empty()) {
        return require(test.ok(), "it cannot run on this host");
    }
    return require(test.ok() && !trim(test.out).empty(),
                   "its " + need.keep + " is not known" +
                       (test.ok() ? "" : " (" + test.complaint() + ")"));
}

Expected<> check_means(const Engine& engine) {
    if (engine.needs_kvm && !has_kvm()) {
        return because("it needs KVM, which this host lacks; " + use_lab());
    }
    for (const Secret& secret : engine.secrets) {
        if (!secret.invent && environment_variable(secret.variable.c_str()).empty()) {
            return because("it needs a secret: set the variable " + secret.variable);
        }
    }
    for (const Step& step : engine.steps()) {
        if (std::holds_alternative<HttpStep>(step) && !can_call_http()) {
            return can_call_http();
        }
    }
    return engine.uses("kernel") ? can_make_kernel() : Expected<>();
}

} // namespace

Expected<> check_needs(const Engine& engine) {
    if (!engine.lab_only.empty() && !in_lab()) {
        return because("it runs only in the lab, since " + engine.lab_only + "; " + use_lab());
    }
    if (!engine.user.empty() && !find_account(engine.user)) {
        return because("there is no user " + engine.user + "; name one with --user");
    }
    for (const Need& need : engine.needs) {
        if (const auto met = check_need(engine, need); !met) {
            return because(met.error() + ": " + replace_all(need.fix, "use --lab", use_lab()));
        }
    }
    if (engine.shape == Engine::Shape::one_shot || engine.shape == Engine::Shape::life_cycle) {
        const std::string& program = engine.launch().front();
        if (placeholders_in(program).empty() && !find_program(program)) {
            return because(program +
                           " is not installed: install it, or give its path in the engine file");
        }
    }
    return check_means(engine);
}

Engine with_constants(Engine engine, const std::string& run_id) {
    engine.constants["run-id"] = {run_id};
    const auto keeps = [](const Need& need) { return !need.keep.empty(); };
    for (const Need& need :
         std::ranges::any_of(engine.needs, keeps) ? engine.needs : std::vector<Need>{}) {
        // A command may not run until the needs before it are met.
        if (!keeps(need) && !check_need(engine, need)) {
            break;
        }
        const Finished done = keeps(need) ? run_need(engine, need) : Finished{};
        if (done.ok() && !trim(done.out).empty()) {
            engine.constants[need.keep] = {trim(done.out)};
        }
    }
    return engine;
}

std::vector<fs::path> programs_of(const Engine& engine) {
    std::vector<fs::path> programs;
    Strings names(engine.launch().begin(),
                  engine.launch().begin() + (engine.launch().empty() ? 0 : 1));
    for (const Need& need : engine.needs) {
        if (const auto path = path_of(need)) {
            add_once(programs, *path);
        } else if (need.kind == Need::Kind::service) {
            const auto main = Systemd::connection().main_process(unit_needed(engine, need));
            names.push_back(main ? main->program() : "");
        }
    }
    for (const std::string& name : names) {
        if (const auto program = find_program(name)) {
            add_once(programs, *program);
        }
    }
    return programs;
}

Strings stopped_services(const Engine& engine) {
    Strings units;
    for (const Need& need : engine.needs) {
        if (need.kind == Need::Kind::service &&
            !Systemd::connection().is_active(unit_needed(engine, need))) {
            units.push_back(unit_needed(engine, need));
        }
    }
    return units;
}

Command engine_command(const Engine& engine, Strings words, const std::string& id,
                       const fs::path& directory) {
    // The first word is looked for on the rig's own PATH, and may come from a route's prefix.
    for (const Need& need : engine.needs) {
        if (!need.given.empty() && !words.empty() && words[0] == need.what[0]) {
            words[0] = need.given;
        }
    }
    const std::string first =
        engine.given_programs.empty() ? "" : engine.given_programs.string() + ":";
    const auto account = find_account(engine.user);
    Command command{
        .words = std::move(words),
        .environment = {"PATH=" + first + environment_variable("PATH") + ":/usr/sbin:/sbin",
                        "HOME=" + (account ? account->home.string() : "/root"), "LANG=C.UTF-8",
                        std::string(id_variable) + id},
        .directory = directory};
    for (const std::string& name : engine.environment) {
        if (const std::string value = environment_variable(name.c_str()); !value.empty()) {
            command.environment.push_back(std::string(name).append("=").append(value));
        }
    }
    if (account) {
        append(command.environment, {"USER=" + account->name, "LOGNAME=" + account->name});
        if (is_present(account->runtime_directory())) {
            command.environment.push_back("XDG_RUNTIME_DIR=" +
                                          account->runtime_directory().string());
        }
        // As words, this outlives a crash in the journal. The user may not enter the rig's
        // directory.
        command.words =
            with({"setpriv", "--reuid=" + std::to_string(account->uid),
                  "--regid=" + std::to_string(account->gid), "--init-groups", "--", "env",
                  "--chdir=" + (directory.empty() ? "/" : directory.string()), "--"},
                 command.words);
    }
    return command;
}

Command run_command_of(const Engine& engine, const Template& words, const std::string& run_id,
                       Values more) {
    more.merge(supplied_values(engine));
    return engine_command(engine, expand(words, more), run_id);
}

} // namespace stackrig
