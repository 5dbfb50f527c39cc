#include "engines/engine_file.hpp"

#include "engines/engine_commands.hpp"
#include "engines/route_file.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "policies/document.hpp"

#include <algorithm>

namespace stackrig {
namespace {

// Each reads one table of an engine file, and throws InputError.

/// Empty if the table lacks the key.
Strings strings_at(const Node& table, std::string_view key) {
    const Node* list = table.find(key);
    Strings texts;
    for (const Node& item : list == nullptr ? std::vector<Node>{} : list->list()) {
        texts.push_back(item.text());
    }
    return texts;
}

/// [process], or each [[process]].
void read_processes(const Node& tables, Engine& engine) {
    engine.processes.clear();
    for (const Node* table : tables.tables()) {
        table->allow_keys({"argv0", "comm", "exe", "name", "init", "id-file"});
        engine.processes.push_back({.argv0 = table->text_or("argv0"),
                                    .comm = table->text_or("comm"),
                                    .exe = table->text_or("exe"),
                                    .name = table->text_or("name"),
                                    .init = table->flag_at("init")});
        engine.id_file = table->text_or("id-file", engine.id_file);
        if (engine.processes.back().empty()) {
            table->fail("say which is the engine process, with 'argv0', 'comm', 'exe' or 'init'");
        }
        if (contains(engine.id_file, "/")) {
            table->at("id-file").fail(
                "'id-file' is a name within the sandbox's folder; drop the path");
        }
    }
    if (engine.processes.empty()) {
        tables.fail("say which is the engine process, in a table [process]");
    }
}

AuditHints read_audit(const Node& table) {
    table.allow_keys({"cgroups", "names", "parent", "name-flags", "helpers"});
    return {.cgroups = strings_at(table, "cgroups"),
            .names = read_template(table, "names", {}),
            .parent = table.text_or("parent"),
            .name_flags = strings_at(table, "name-flags"),
            .helpers = strings_at(table, "helpers")};
}

LabNeeds read_lab(const Node& table) {
    table.allow_keys(
        {"packages", "programs", "conda", "optional-programs", "npm", "setup", "reset"});
    // Each is handed to a package manager on the host, or names a file there.
    for (const Node& member : table.members()) {
        for (const Node* word : has(Strings{"reset", "setup"}, member.key())
                                    ? std::vector<const Node*>{}
                                    : member.tables()) {
            const char* signs = member.key() == "npm" ? "@/.-_" : "+.-_=";
            if (starts_with_any(word->text(), {"-", ".", "/"}) || word->text().ends_with('-') ||
                !std::ranges::all_of(word->text(), [&](unsigned char letter) {
                    return std::isalnum(letter) != 0 ||
                           contains(signs, std::string(1, static_cast<char>(letter)));
                })) {
                word->fail("'" + word->text() + "' is no name of a package or program; write one");
            }
        }
    }
    return {.packages = strings_at(table, "packages"),
            .programs = strings_at(table, "programs"),
            .conda = table.text_or("conda"),
            .optional_programs = strings_at(table, "optional-programs"),
            .npm = table.text_or("npm"),
            .setup = table.text_or("setup"),
            .reset = table.text_or("reset"),
            .given = {}};
}

Template require_template(const Node& table, std::string_view key, const Strings& placeholders) {
    return read_template(table, table.at(key).key(), placeholders);
}

Need read_need(const Node& table, const Strings& placeholders) {
    table.allow_keys({"program", "file", "service", "command", "argument", "keep", "fix"});
    const std::string fix = table.at("fix").text();
    const bool keeps = table.find("keep") != nullptr && table.find("command") != nullptr;
    if (table.members().size() != (keeps ? 3 : 2) || (!keeps && table.find("keep") != nullptr)) {
        table.fail("a need is one of 'program', 'file', 'service', 'argument' or 'command', which "
                   "may have 'keep'; give exactly one");
    }
    if (const Node* argument = table.find("argument")) {
        return {.kind = Need::Kind::argument, .what = {argument->text()}, .fix = fix};
    }
    if (const Node* program = table.find("program")) {
        return {.kind = Need::Kind::program, .what = {program->text()}, .fix = fix};
    }
    if (const Node* file = table.find("file")) {
        return {.kind = Need::Kind::file, .what = {file->text()}, .fix = fix};
    }
    if (const Node* service = table.find("service")) {
        return {.kind = Need::Kind::service, .what = {read_unit(*service)}, .fix = fix};
    }
    return {.kind = Need::Kind::command,
            .what = read_template(table, "command", placeholders),
            .fix = fix,
            .keep = table.text_or("keep")};
}

/// Adds the placeholder that `node` defines.
void define(const Node& node, const std::string& name, Strings& placeholders) {
    if (has(with(placeholders, {"options", "workload", "script"}), name) ||
        !is_placeholder_name(name)) {
        node.fail("'" + name +
                  "' cannot name a placeholder; choose a name that is not taken, of "
                  "small letters and dashes");
    }
    placeholders.push_back(name);
}

/// Returns the placeholders that hold for a whole run.
Strings read_needs(const Node& root, Engine& engine) {
    Strings placeholders = run_placeholders;
    const Node* needs = root.find("needs");
    for (const Node* table : needs == nullptr ? std::vector<const Node*>{} : needs->tables()) {
        const Need& need = engine.needs.emplace_back(read_need(*table, placeholders));
        if (!need.keep.empty()) {
            define(table->at("keep"), need.keep, placeholders);
        }
        if (need.kind == Need::Kind::file || need.kind == Need::Kind::program) {
            placeholders.push_back(need.what[0]);
        }
    }
    return placeholders;
}

void read_secrets(const Node& root, Strings placeholders, Engine& engine) {
    for (const Node& table : root.members_at("secrets")) {
        table.allow_keys({"variable", "invent"});
        define(table, table.key(), placeholders);
        const std::string& variable = table.at("variable").text();
        if (!std::ranges::all_of(variable, [](unsigned char letter) {
                return std::isalnum(letter) != 0 || letter == '_';
            })) {
            table.at("variable").fail("a variable's name is letters, digits and _; rename it");
        }
        engine.secrets.push_back({table.key(), variable, table.flag_at("invent")});
    }
}

/// Reads the values of the chosen set-up, or else of the first, and returns its table.
const Node* read_setups(const Node& root, const std::string& wanted, Strings& placeholders,
                        Engine& engine) {
    const Node* chosen = nullptr;
    for (const Node& table : root.members_at("setups")) {
        table.allow_keys({"summary", "prepare", "tidy", "values"});
        if (table.key() == wanted || (wanted.empty() && chosen == nullptr)) {
            chosen = &table;
        }
        engine.setups.push_back(table.key());
    }
    if (chosen == nullptr) {
        if (!wanted.empty()) {
            root.fail(engine.setups.empty() ? "the engine has no set-ups; leave @" + wanted + " out"
                                            : unknown_name("set-up", wanted, engine.setups));
        }
        return nullptr;
    }
    const Strings known = placeholders;
    for (const Node& value : chosen->members_at("values")) {
        define(value, value.key(), placeholders);
        engine.values[value.key()] = value.strings();
        check_placeholders(value, join(value.strings(), " "), known);
    }
    engine.name += wanted.empty() ? "" : "@" + wanted;
    engine.summary += chosen->find("summary") == nullptr ? "" : "; " + chosen->text_or("summary");
    return chosen;
}

void read_files(const Node& root, const Strings& placeholders, Engine& engine) {
    for (const Node& file : root.members_at("files")) {
        if (file.key().empty() || file.key().starts_with('.') || contains(file.key(), "/")) {
            file.fail("'" + file.key() +
                      "' is no name within the sandbox's folder; give a plain one");
        }
        check_placeholders(file, file.text(), placeholders);
        engine.files[file.key()] = file.text();
    }
}

void read_applications(const Node& root, const Strings& placeholders, Engine& engine) {
    const Strings names{"pod", "config", "compose", "quadlet"};
    const std::array forms{Origin::Form::pod, Origin::Form::oci_config, Origin::Form::compose,
                           Origin::Form::quadlet};
    if (const Node* tables = root.find("application")) {
        tables->allow_keys(names, "form");
    }
    for (const Node& table : root.members_at("application")) {
        table.allow_keys({"start", "find", "ready", "exec", "stop", "logs", "remove", "usual"});
        engine.applications[forms.at(std::ranges::find(names, table.key()) - names.begin())] = {
            .start = require_template(table, "start", with(placeholders, {"options"})),
            .find = read_template(table, "find", placeholders),
            .ready =
                table.key() == "pod" ? require_template(table, "ready", placeholders) : Template{},
            .exec = require_template(table, "exec", with(placeholders, {"workload"})),
            .stop = require_template(table, "stop", placeholders),
            .logs = require_template(table, "logs", placeholders),
            .remove = require_template(table, "remove", placeholders),
            .is_usual = table.flag_at("usual")};
    }
}

void read_routes(const Node& root, Engine& engine) {
    if (const Node* routes = root.find("route")) {
        engine.routes.clear();
        for (const Node* table : routes->tables()) {
            const Route route = read_route(*table, engine);
            if (engine.shape == Engine::Shape::service && !route.host_wide()) {
                table->fail("the rig does not launch a service; give it a unit or a daemon's file");
            }
            engine.routes.push_back(route);
        }
    }
}

/// What --unit and `-- COMMAND` give, as a file.
Engine read_plain_engine(const Node& root, const Source& source) {
    const Node* unit = root.find("unit");
    root.allow_keys(
        with({"format", "name", "summary", "version", "needs", "user"},
             unit == nullptr ? Strings{"command"} : Strings{"unit", "process", "route"}));
    if (unit != nullptr && !read_unit(*unit).ends_with(".service")) {
        unit->fail("an engine is a service; write a name that ends in .service");
    }
    const Strings words = unit == nullptr ? root.at("command").strings() : Strings{};
    if (unit == nullptr && (words.empty() || words[0].empty())) {
        root.at("command").fail("'command' is empty; give it words");
    }
    Engine engine = unit == nullptr ? command_engine(words) : service_engine(unit->text(), "");
    engine.name = root.text_or("name", source.file.stem());
    engine.summary = root.text_or("summary");
    engine.user = root.text_or("user");
    engine.version = read_template(root, "version", read_needs(root, engine));
    if (const Node* process = root.find("process")) {
        read_processes(*process, engine);
    }
    read_routes(root, engine);
    return engine;
}

} // namespace

EngineName::EngineName(const std::string& text) : source(text) {
    const auto at = text.rfind('@');
    if (at != std::string::npos && !names_a_file(text.substr(at)) && !is_present(text)) {
        source = text.substr(0, at);
        setup = text.substr(at + 1);
    }
}

Engine parse_engine_file(const Source& source, const std::string& setup) {
    const Node root = parse_toml(source.text, source.file);
    root.require_format(1);
    if (root.find("unit") != nullptr || root.find("command") != nullptr) {
        return read_plain_engine(root, source);
    }
    root.allow_keys(
        {"format",          "name",        "summary",     "version", "kvm",         "concurrent",
         "no-other-routes", "lab-only",    "engine-only", "needs",   "secrets",     "setups",
         "files",           "commands",    "image",       "process", "route",       "user",
         "environment",     "replaceable", "audit",       "lab",     "application", "state-root"});
    Engine engine;
    engine.name = root.text_or("name", source.file.stem());
    engine.summary = root.text_or("summary");
    engine.needs_kvm = root.flag_at("kvm");
    engine.has_no_other_routes = root.flag_at("no-other-routes");
    engine.concurrent = root.flag_at("concurrent");
    engine.state_root = root.text_or("state-root");
    engine.lab_only = root.text_or("lab-only");
    engine.engine_only = root.text_or("engine-only");
    engine.user = root.text_or("user");
    engine.environment = strings_at(root, "environment");
    engine.replaceable = strings_at(root, "replaceable");
    if (const Node* audit = root.find("audit")) {
        engine.audit = read_audit(*audit);
    }
    if (const Node* lab = root.find("lab")) {
        engine.lab = read_lab(*lab);
    }
    const Strings supplied = read_needs(root, engine);
    engine.version = read_template(root, "version", supplied);

    Strings placeholders = with(sandbox_placeholders, supplied);
    const Node* chosen = read_setups(root, setup, placeholders, engine);
    read_secrets(root, placeholders, engine);
    read_files(root, placeholders, engine);
    read_commands(root.at("commands"), placeholders, supplied, engine);
    for (const auto& [key, command] :
         {std::pair{"prepare", &engine.prepare}, {"tidy", &engine.tidy}}) {
        if (chosen != nullptr && chosen->find(key) != nullptr) {
            *command = read_template(*chosen, key, placeholders);
        }
    }
    if (const Node* image = root.find("image")) {
        image->allow_keys({"exists", "import", "remove", "describe", "save", "load", "unload"});
        const Strings known = with(supplied, {"image"});
        engine.image = {
            .exists = require_template(*image, "exists", known),
            .import = require_template(*image, "import", with(known, {"archive", "image-archive"})),
            .remove = require_template(*image, "remove", known),
            .describe = read_template(*image, "describe", known),
            .save = read_template(*image, "save", {"image", "archive"}),
            .load = read_template(*image, "load", with(supplied, {"archive"})),
            .unload = read_template(*image, "unload", known)};
    }
    read_applications(root, placeholders, engine);
    read_processes(root.at("process"), engine);
    engine.routes = {launch_route()};
    read_routes(root, engine);
    return engine;
}

Engine load_engine(const std::string& name) {
    const EngineName parts(name);
    Engine engine = parse_engine_file(find_source("engines", "engine", parts.source), parts.setup);
    engine.arguments = {"--engine=" + name};
    return engine;
}

} // namespace stackrig
