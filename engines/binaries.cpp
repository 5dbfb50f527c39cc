#include "engines/binaries.hpp"

#include "engines/engine_commands.hpp"
#include "host/error.hpp"
#include "host/files.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

using Offers = std::map<std::string, fs::path>;

bool is_supplied(const Need& need) {
    return need.kind == Need::Kind::program || need.kind == Need::Kind::file;
}

std::string name_in(const fs::path& file, const Strings& wanted) {
    const std::string name = file.filename();
    return has(wanted, name) ? name : name.substr(0, name.find('.'));
}

void offer(const std::string& text, const Strings& wanted, Offers& offers) {
    const auto equals = is_present(text) ? std::string::npos : text.find('=');
    const fs::path path = text.substr(equals + 1);
    if (equals == std::string::npos && fs::is_directory(path)) {
        for (const fs::path& file : list_directory(path)) {
            // A file that is named outright wins, and so does NAME over NAME.sha256.
            if (fs::is_regular_file(file)) {
                offers.try_emplace(name_in(file, wanted), fs::absolute(file));
            }
        }
        return;
    }
    if (!fs::is_regular_file(path)) {
        throw InputError("--binary " + text + ": there is no such file; check its path");
    }
    const std::string name =
        equals == std::string::npos ? name_in(path, wanted) : text.substr(0, equals);
    if (!has(wanted, name)) {
        throw InputError("--binary " + text + ": " +
                         (wanted.empty()
                              ? "these engines take none; leave it out"
                              : unknown_name("name", name, wanted) + " Write NAME=PATH"));
    }
    offers[name] = fs::absolute(path);
}

/// The commands that a launch may run.
std::vector<Template*> launch_commands(Engine& engine) {
    std::vector<Template*> commands{&engine.prepare, &engine.run, &engine.start, &engine.tidy};
    const auto add = [&](Step& step) {
        if (auto* words = std::get_if<Template>(&step)) {
            commands.push_back(words);
        }
    };
    for (std::optional<Step>* step : {&engine.ready, &engine.exec, &engine.stop}) {
        if (*step) {
            add(**step);
        }
    }
    std::ranges::for_each(engine.create, add);
    for (auto& [name, words] : engine.values) {
        commands.push_back(&words);
    }
    return commands;
}

std::vector<Template*> all_commands(Engine& engine) {
    std::vector<Template*> commands = launch_commands(engine);
    append(commands, {&engine.version, &engine.oci_spec, &engine.cleanup, &engine.neighbours});
    if (engine.image) {
        append(commands, {&engine.image->exists, &engine.image->import, &engine.image->remove,
                          &engine.image->describe, &engine.image->load, &engine.image->unload});
    }
    for (auto& [form, each] : engine.applications) {
        append(commands, {&each.start, &each.find, &each.ready, &each.exec, &each.stop, &each.logs,
                          &each.remove});
    }
    return commands;
}

/// The words of the commands and of the engine's files, split as a shell script's would be.
Strings script_words(const Engine& engine, const std::vector<Template*>& commands) {
    std::string text;
    for (const Template* words : commands) {
        text += join(*words, " ") + " ";
    }
    for (const auto& [name, content] : engine.files) {
        text += content + " ";
    }
    return split(text, " \t\n;&|()`'\"");
}

Expected<> check_runs_given(Engine& engine, const Need& need) {
    const std::string& name = need.what[0];
    const Strings everywhere = script_words(engine, all_commands(engine));
    for (const std::string& word : everywhere) {
        std::error_code ignored;
        if (word.starts_with('/') && fs::path(word).filename() == name && find_program(word) &&
            !fs::equivalent(word, need.given, ignored)) {
            return because("its commands name " + word);
        }
    }
    const std::vector<Template*> launch = launch_commands(engine);
    const auto uses = std::ranges::count(script_words(engine, launch), name);
    auto uses_in_scripts = uses;
    for (const Template* words : launch) {
        uses_in_scripts -= std::ranges::count(*words, name);
    }
    const bool resets_path = std::ranges::any_of(everywhere, [](const std::string& word) {
        return word.starts_with("PATH=") && !word.starts_with("PATH=$PATH");
    });
    if (uses_in_scripts > 0 && resets_path) {
        return because("a script looks for " + name + " on a PATH that the engine sets");
    }
    return require(uses > 0 || engine.uses(name),
                   "none of its commands starts " + name +
                       ", so a daemon or another program chooses which copy runs");
}

} // namespace

std::vector<Binary> assign_binaries(std::vector<Engine>& engines, const Strings& binaries) {
    std::vector<Need*> needs;
    Strings wanted;
    for (Engine& engine : engines) {
        for (Need& need : engine.needs) {
            if (is_supplied(need) && engine.shape != Engine::Shape::command) {
                needs.push_back(&need);
                add_once(wanted, need.what[0]);
            }
        }
    }
    for (const Engine& engine : engines) {
        append(wanted, with(engine.lab.programs, engine.lab.optional_programs));
    }
    Offers offers;
    for (const std::string& text : binaries) {
        offer(text, wanted, offers);
    }
    std::vector<Binary> used;
    for (Need* need : needs) {
        if (const auto found = offers.find(need->what[0]); found != offers.end()) {
            need->given = found->second;
            if (need->kind == Need::Kind::program && access(need->given.c_str(), X_OK) != 0) {
                throw InputError("--binary " + need->given.string() +
                                 ": it is not executable; run chmod +x on it");
            }
            add_once(used, Binary{found->first, found->second});
        }
    }
    for (Engine& engine : engines) {
        for (const std::string& name : with(engine.lab.programs, engine.lab.optional_programs)) {
            if (offers.contains(name)) {
                engine.lab.given[name] = offers.at(name);
            }
        }
        for (const Need& need : engine.needs) {
            if (need.kind == Need::Kind::program && !need.given.empty()) {
                use_given_program(engine, need);
            }
        }
    }
    return used;
}

std::optional<fs::path> path_of(const Need& need) {
    if (!need.given.empty()) {
        return need.given;
    }
    return need.kind == Need::Kind::program ? find_program(need.what[0]) : std::nullopt;
}

Values supplied_values(const Engine& engine) {
    Values values = engine.constants;
    values.try_emplace("run-id", Strings{"RUN-ID"});
    values["engine-args"] = engine.extra_words;
    for (const Need& need : engine.needs) {
        if (!need.keep.empty()) {
            values.try_emplace(need.keep, Strings{upper_case(need.keep)});
        }
        if (is_supplied(need)) {
            values[need.what[0]] = {path_of(need).value_or(need.what[0])};
        }
    }
    return values;
}

Values engine_values(const Engine& engine, Values values) {
    values.merge(supplied_values(engine));
    for (const auto& [name, words] : engine.values) {
        values[name] = expand(words, values);
    }
    return values;
}

void use_given_program(Engine& engine, const Need& need) {
    const std::string& name = need.what[0];
    const auto refuse = [&](const std::string& why) {
        return InputError(fmt::format("--binary {}={}: {}", name, need.given.string(), why));
    };
    std::error_code ignored;
    const bool installed = fs::equivalent(find_program(name).value_or(""), need.given, ignored);
    const auto runs = check_runs_given(engine, need);
    if (!runs && installed) {
        return;
    }
    if (!runs) {
        throw refuse(fmt::format("{} would not run it, since {}. Install it on the host, or write "
                                 "{{{}}} for it in the engine file",
                                 engine.name, runs.error(), name));
    }
    if (!placeholders_in(need.given.string()).empty()) {
        throw refuse("its path would be read as a placeholder; move it to one without braces");
    }
    for (Template* words : all_commands(engine)) {
        std::ranges::replace(*words, name, need.given.string());
    }
}

void link_given_programs(Engine& engine, const fs::path& directory) {
    for (const Need& need : engine.needs) {
        const fs::path link = directory / fs::path(need.what[0]).filename();
        if (need.kind == Need::Kind::program && !need.given.empty() && !is_present(link)) {
            fs::create_directory(directory);
            fs::create_symlink(need.given, link);
            engine.given_programs = directory;
        }
    }
}

} // namespace stackrig
