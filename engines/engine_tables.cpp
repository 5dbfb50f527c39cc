#include "engines/engine_tables.hpp"

#include "engines/engine_commands.hpp"

#include <algorithm>

namespace stackrig {

Strings strings_at(const Node& table, std::string_view key) {
    const Node* list = table.find(key);
    Strings texts;
    for (const Node& item : list == nullptr ? std::vector<Node>{} : list->list()) {
        texts.push_back(item.text());
    }
    return texts;
}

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
    table.allow_keys({"packages", "programs", "conda", "optional-programs", "npm", "setup"});
    // Each is handed to a package manager on the host, or names a file there.
    for (const Node& member : table.members()) {
        for (const Node* word :
             member.key() == "setup" ? std::vector<const Node*>{} : member.tables()) {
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
            .given = {}};
}

} // namespace stackrig
