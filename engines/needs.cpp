#include "engines/needs.hpp"

#include "engines/binaries.hpp"
#include "engines/guest.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/process_tree.hpp"
#include "host/systemd.hpp"

namespace stackrig {
namespace {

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
        if (Systemd::connection().property(name, "Unit", "LoadState") != "loaded") {
            return because("there is no unit " + name);
        }
        return {};
    case Need::Kind::command:
        break;
    }
    const Command test = engine.given_programs.empty() ? Command{need.what}
                                                       : engine_command(engine, need.what, "", {});
    return require(run(test).ok(), "it cannot run on this host");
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
    for (const Need& need : engine.needs) {
        if (const auto met = check_need(engine, need); !met) {
            return because(met.error() + ": " + replace_all(need.fix, use_lab(true), use_lab()));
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

std::vector<fs::path> programs_of(const Engine& engine) {
    std::vector<fs::path> programs;
    Strings names(engine.launch().begin(),
                  engine.launch().begin() + (engine.launch().empty() ? 0 : 1));
    for (const Need& need : engine.needs) {
        if (const auto path = path_of(need)) {
            add_once(programs, *path);
        } else if (need.kind == Need::Kind::service) {
            const auto main = Systemd::connection().main_process(need.what[0]);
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
        if (need.kind == Need::Kind::service && !Systemd::connection().is_active(need.what[0])) {
            units.push_back(need.what[0]);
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
    return {.words = std::move(words),
            .environment = {"PATH=" + first + environment_variable("PATH") + ":/usr/sbin:/sbin",
                            "HOME=/root", "LANG=C.UTF-8", std::string(id_variable) + id},
            .directory = directory};
}

} // namespace stackrig
