#include "engines/binaries.hpp"

#include "engines/engine_commands.hpp"
#include "engines/given_program.hpp"
#include "host/error.hpp"
#include "host/files.hpp"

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

} // namespace stackrig
