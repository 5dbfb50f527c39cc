#include "engines/given_program.hpp"

#include "host/error.hpp"
#include "host/files.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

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
        append(commands, {&engine.image->exists, &engine.image->import, &engine.image->remove});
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
