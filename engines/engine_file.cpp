#include "engines/engine_file.hpp"

#include "policies/document.hpp"

#include <algorithm>

namespace stackrig {
namespace {

const Strings sandbox_values{"id", "dir", "rootfs", "image"};

Strings with(Strings names, const Strings& more) {
    append(names, more);
    return names;
}

/// Empty if the table lacks the key.
Template read_template(const Node& table, std::string_view key, const Strings& placeholders) {
    const Node* node = table.find(key);
    if (node == nullptr) {
        return {};
    }
    Template words = node->strings();
    if (words.empty() || words[0].empty()) {
        node->fail("'" + node->key() + "' is empty; give it words, or remove it");
    }
    for (const std::string& word : words) {
        for (const std::string& name : placeholders_in(word)) {
            if (!has(placeholders, name)) {
                node->fail(unknown_name("placeholder", name, placeholders));
            }
            if ((name == "workload" || name == "options") && word != "{" + name + "}") {
                node->fail("{" + name + "} stands for several words; make it a word of its own");
            }
        }
    }
    return words;
}

Template require_template(const Node& table, std::string_view key, const Strings& placeholders) {
    return read_template(table, table.at(key).key(), placeholders);
}

std::string read_unit(const Node& node) {
    if (!is_unit_name(node.text())) {
        node.fail("'" + node.text() + "' is no unit; write a name that ends in .service or .scope");
    }
    return node.text();
}

Need read_need(const Node& table) {
    table.allow_keys({"program", "service", "command", "fix"});
    const std::string fix = table.at("fix").text();
    if (table.members().size() != 2) {
        table.fail("a need is one of 'program', 'service' or 'command'; give exactly one");
    }
    if (const Node* program = table.find("program")) {
        return {.kind = Need::Kind::program, .what = {program->text()}, .fix = fix};
    }
    if (const Node* service = table.find("service")) {
        return {.kind = Need::Kind::service, .what = {read_unit(*service)}, .fix = fix};
    }
    return {.kind = Need::Kind::command, .what = read_template(table, "command", {}), .fix = fix};
}

void read_commands(const Node& table, Engine& engine) {
    table.allow_keys(
        {"prepare", "run", "start", "ready", "exec", "stop", "cleanup", "neighbours", "oci-spec"});
    const Strings launching = with(sandbox_values, {"options", "workload", "script"});
    engine.prepare = read_template(table, "prepare", sandbox_values);
    engine.run = read_template(table, "run", launching);
    engine.start = read_template(table, "start", with(sandbox_values, {"options"}));
    engine.ready = read_template(table, "ready", sandbox_values);
    engine.exec = read_template(table, "exec", with(sandbox_values, {"workload", "script"}));
    engine.stop = read_template(table, "stop", sandbox_values);
    engine.cleanup = read_template(table, "cleanup", sandbox_values);
    engine.neighbours = read_template(table, "neighbours", {});
    engine.oci_spec = read_template(table, "oci-spec", {});

    const bool staged = !engine.start.empty();
    if (staged == !engine.run.empty() || staged == engine.exec.empty() ||
        (!staged && !(engine.ready.empty() && engine.stop.empty()))) {
        table.fail("give either 'run', or 'start' and 'exec' with 'ready' and 'stop' as needed");
    }
    engine.shape = staged ? Engine::Shape::life_cycle : Engine::Shape::one_shot;
    const std::string words = join(staged ? engine.exec : engine.run, " ");
    if (!contains(words, "{workload}") && !contains(words, "{script}") &&
        (staged || engine.oci_spec.empty())) {
        table.at(staged ? "exec" : "run")
            .fail("the command never runs the workload; add {workload}");
    }
}

void read_process(const Node& table, Engine& engine) {
    table.allow_keys({"argv0", "comm", "exe", "init", "id-file"});
    const Node* init = table.find("init");
    engine.process = {.argv0 = table.text_or("argv0"),
                      .comm = table.text_or("comm"),
                      .exe = table.text_or("exe"),
                      .init = init != nullptr && init->flag()};
    engine.id_file = table.text_or("id-file");
    if (engine.process.empty()) {
        table.fail("say which is the engine process, with 'argv0', 'comm', 'exe' or 'init'");
    }
    if (contains(engine.id_file, "/")) {
        table.at("id-file").fail("'id-file' is a name within the sandbox's folder; drop the path");
    }
}

Flags read_flags(LayerId layer, const Node& table) {
    static const std::map<LayerId, Strings> placeholders{{LayerId::seccomp, {"oci-profile", "bpf"}},
                                                         {LayerId::apparmor, {"profile"}},
                                                         {LayerId::selinux, {"context", "type"}},
                                                         {LayerId::user_ns, {"outside", "count"}},
                                                         {LayerId::cap_drop, {"capability"}},
                                                         {LayerId::no_new_privs, {}},
                                                         {LayerId::pids_max, {"max"}}};
    table.allow_keys(
        with({"flags", "prefix"}, layer == LayerId::user_ns ? Strings{"maps"} : Strings{}));
    Flags flags{.words = require_template(table, "flags", placeholders.at(layer)),
                .prefix = read_template(table, "prefix", placeholders.at(layer)),
                .maps = UserNsRule::map_names};
    if (const Node* maps = table.find("maps")) {
        flags.maps.clear();
        for (const Node& map : maps->list()) {
            flags.maps.push_back(UserNsRule::map_names[map.choice("map", UserNsRule::map_names)]);
        }
    }
    return flags;
}

Route read_route(const Node& table, const Engine& engine) {
    // In the order of Route::Kind, with the keys that each takes.
    static const Strings kinds{"launch", "oci", "flags", "unit", "daemon-json", "containers-conf"};
    static const std::vector<Strings> keys{
        {}, {}, layer_names, {"unit", "then-restart"}, {"unit", "file"}, {"file"}};
    table.allow_keys(with({"name", "kind", "unit", "then-restart", "file"}, layer_names));
    const std::size_t kind = table.at("kind").choice("kind of route", kinds);
    table.allow_keys(with({"name", "kind"}, keys[kind]));

    Route route{.name = kinds[kind], .kind = static_cast<Route::Kind>(kind)};
    if (has(keys[kind], "unit")) {
        route.name = route.unit = read_unit(table.at("unit"));
    }
    if (const Node* others = table.find("then-restart")) {
        std::ranges::transform(others->list(), std::back_inserter(route.then_restart), read_unit);
    }
    if (has(keys[kind], "file")) {
        route.file = table.at("file").text();
        route.name = route.file.filename();
        if (!route.file.is_absolute()) {
            table.at("file").fail("'file' is where the daemon reads it; write the whole path");
        }
    }
    route.name = table.text_or("name", route.name);
    for (const LayerId layer : all_layers) {
        if (const Node* flags = table.find(name_of(layer))) {
            route.flags[layer] = read_flags(layer, *flags);
        }
    }
    if (std::ranges::count(engine.routes, route.name, &Route::name) > 0) {
        table.fail("two routes are called '" + route.name + "'; give one another 'name'");
    }
    if (route.kind == Route::Kind::flags && !has(engine.launch(), "{options}")) {
        table.fail("the flags have nowhere to go; add {options} to the 'run' or 'start' command");
    }
    if (route.kind == Route::Kind::oci && engine.oci_spec.empty()) {
        table.fail("there is no config.json to edit; add 'oci-spec' to [commands]");
    }
    return route;
}

} // namespace

Engine parse_engine_file(const Source& source) {
    const Node root = parse_toml(source.text, source.file);
    root.require_format(1);
    root.allow_keys(
        {"format", "name", "summary", "version", "needs", "commands", "image", "process", "route"});
    Engine engine;
    engine.name = root.text_or("name", source.file.stem());
    engine.summary = root.text_or("summary");
    engine.version = read_template(root, "version", {});
    if (const Node* needs = root.find("needs")) {
        for (const Node* need : needs->tables()) {
            engine.needs.push_back(read_need(*need));
        }
    }
    read_commands(root.at("commands"), engine);
    if (const Node* image = root.find("image")) {
        image->allow_keys({"exists", "import", "remove"});
        engine.image = {.exists = require_template(*image, "exists", {"image"}),
                        .import = require_template(*image, "import", {"image", "archive"}),
                        .remove = require_template(*image, "remove", {"image"})};
    }
    read_process(root.at("process"), engine);
    if (const Node* routes = root.find("route")) {
        for (const Node* route : routes->tables()) {
            engine.routes.push_back(read_route(*route, engine));
        }
    } else {
        engine.routes = {{.name = "launch"}};
    }
    return engine;
}

Engine load_engine(const std::string& name) {
    Engine engine = parse_engine_file(find_source("engines", "engine", name));
    engine.arguments = {"--engine=" + name};
    return engine;
}

} // namespace stackrig
