// Asks a file's own tool what the file means.
#include "host/command.hpp"
#include "host/identity.hpp"
#include "policies/containers/readers.hpp"
#include "policies/import.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

/// The tool reads files, so a draft stands among links to the rest of its directory.
fs::path lay_out(const Source& draft, const fs::path& top) {
    const fs::path real =
        fs::weakly_canonical(fs::absolute(draft.file).parent_path()) / draft.file.filename();
    fs::path mirror = top / real.parent_path().relative_path();
    fs::create_directories(mirror);
    for (const fs::path& each : list_directory(real.parent_path())) {
        if (each != real) {
            fs::create_symlink(each, mirror / each.filename());
        }
    }
    create_file(mirror / real.filename(), draft.text);
    return mirror;
}

/// Runs it in the file's directory. A file of many services is read once for each.
const Finished& ask_tool(const Strings& words, const Source& source) {
    static std::map<std::string, Finished> answers;
    const fs::path file = fs::absolute(source.file).lexically_normal();
    const auto [entry, is_new] =
        answers.try_emplace(shell_line(words) + file.string() + source.text);
    Finished& answer = entry->second;
    if (is_new && read_file(file) == source.text) {
        answer = run({.words = words, .directory = file.parent_path()});
    } else if (is_new) {
        const TemporaryFolder top;
        answer = run({.words = words, .directory = lay_out(source, top.path())});
        answer.out = replace_all(answer.out, top.path().native(), "");
    }
    return answer;
}

[[noreturn]] void refuse(const Source& source, const char* tool, const std::string& words) {
    const auto line = words.find("line ");
    const Strings rest = split(line == std::string::npos ? "" : words.substr(line + 5), ":, ");
    throw InputError(fmt::format(
        "{}:{}: {} does not take it, so correct that: {}", source.file.string(),
        rest.empty() ? 1 : parse_number<int>(rest[0]).value_or(1), tool, printable(words)));
}

[[noreturn]] void lack(const Source& source, const char* tool, const char* fix) {
    throw MissingTool(fmt::format("{} is read by {}, which this host lacks: {}, or {}",
                                  source.file.string(), tool, fix, use_lab()));
}

Strings compose_program(const Source& source) {
    static const Strings program = []() -> Strings {
        if (const auto own = find_program("docker-compose");
            own && !run({{*own, "version", "--short"}}).out.starts_with("1.")) {
            return {*own};
        }
        const bool is_plugin =
            find_program("docker") && run({{"docker", "compose", "version"}}).ok();
        return is_plugin ? Strings{"docker", "compose"} : Strings{};
    }();
    if (program.empty()) {
        lack(source, "Docker Compose", "install version 2 or later");
    }
    return program;
}

/// Compose adds an override file, or those of COMPOSE_FILE, only to the file that it finds itself.
bool is_found_by_compose(const fs::path& file) {
    for (const char* name :
         {"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"}) {
        if (is_present(file.parent_path() / name) || file.filename() == name) {
            return file.filename() == name;
        }
    }
    return false;
}

void spell_out(nlohmann::ordered_json& services) {
    for (auto& service : services) {
        // A network that it joins with no options is null, which a Node would leave out.
        if (service.contains("networks")) {
            for (auto& network : service["networks"]) {
                network = network.is_null() ? nlohmann::ordered_json::object() : network;
            }
        }
        // A copy of the other service will have another container's name.
        for (const auto& other : services.items()) {
            if (service.value("network_mode", "") ==
                "container:" + other.value().value("container_name", "")) {
                service["network_mode"] = "service:" + other.key();
                service["depends_on"].emplace(
                    other.key(), nlohmann::ordered_json{{"condition", "service_started"}});
            }
        }
    }
}

Resolved by_compose(const std::vector<Source>& sources, bool in_every_profile) {
    const Source& source = sources.front();
    const fs::path file = fs::absolute(source.file);
    Strings words = compose_program(source);
    for (const Source& each : sources) {
        if (sources.size() > 1 || !is_found_by_compose(file)) {
            words.push_back("--file=" + (&each == &source ? "./" + file.filename().string()
                                                          : fs::absolute(each.file).string()));
        }
    }
    append(words, in_every_profile ? Strings{"--profile=*"} : Strings{});
    append(words, {"config", "--format=json"});
    // A fragment that is meant to be merged has no image.
    if (!contains(source.text, "image") && !contains(source.text, "build")) {
        words.emplace_back("--no-consistency");
    }
    const Finished& done = ask_tool(words, source);
    Strings unset;
    Strings errors;
    for (const std::string& line : split(done.err, "\n")) {
        if (const auto start = line.find("msg=\""); start == std::string::npos) {
            errors.push_back(line);
        } else if (contains(line, "not set")) {
            add_once(unset, replace_all(line.substr(start + 5, line.size() - start - 6), "\\", ""));
        }
    }
    if (!done.ok()) {
        refuse(source, "Compose",
               errors.empty() ? done.complaint()
                              : join(errors, " ") + (unset.empty() ? "" : ". " + unset[0]));
    }
    auto project = nlohmann::ordered_json::parse(done.out, nullptr, false);
    if (!project.is_object()) {
        refuse(source, "Compose", "it printed no JSON");
    }
    // Such a file is only ever started with a profile.
    if (project["services"].empty() && !in_every_profile) {
        return by_compose(sources, true);
    }
    spell_out(project["services"]);
    return {project.dump(), mapped(unset, [&](const std::string& each) {
                return printable(source.file.string() + ": Compose says: " + each);
            })};
}

Resolved by_quadlet(const Source& source) {
    std::optional<fs::path> generator;
    for (const char* path : {"/usr/libexec/podman/quadlet", "/usr/lib/podman/quadlet",
                             "/usr/local/libexec/podman/quadlet"}) {
        generator = generator ? generator : find_program(path);
    }
    if (!generator) {
        lack(source, "Podman's generator",
             "install Podman 4.4 or later, as root or rootless as you deploy it");
    }
    if (source.file.extension() != ".container") {
        throw InputError(source.file.string() +
                         ":1: Podman reads only a file whose name ends in .container; rename it");
    }
    const Finished& done = ask_tool(
        {"sh", "-c", R"(QUADLET_UNIT_DIRS=$(pwd -P) exec "$0" -dryrun -no-kmsg-log)", *generator},
        source);
    // It prints a unit for each file of the directory, after a line with the unit's name.
    const std::string mark =
        "SourcePath=" +
        (fs::weakly_canonical(fs::absolute(source.file).parent_path()) / source.file.filename())
            .string();
    const std::string all = "\n" + done.out + "\n---";
    const auto inside = all.find(mark + "\n");
    if (inside == std::string::npos) {
        const Strings lines = filtered(split(done.err, "\n"), [&](const std::string& line) {
            return contains(line, source.file.filename().string()) && !contains(line, "Loading ");
        });
        refuse(source, "Podman's generator",
               lines.empty() ? done.complaint()
                             : lines.back().substr(lines.back().find("]: ") + 3));
    }
    const auto start = all.find('\n', all.rfind("\n---", inside) + 1);
    return {all.substr(start, all.find("\n---", inside) - start)};
}

/// Merge keys are the one part of a manifest on which readers of YAML disagree.
Resolved by_kubectl(const Source& source) {
    if (!contains(source.text, "<<:")) {
        return {};
    }
    if (!find_program("kubectl")) {
        lack(source, "kubectl", "install it");
    }
    const Finished& done =
        ask_tool({"kubectl", "label", "--local", "--output=json",
                  "--filename=./" + source.file.filename().string(), "stackrig-"},
                 source);
    if (!done.ok()) {
        refuse(source, "kubectl", done.complaint());
    }
    // It prints one object after another, each of which starts a line.
    return {R"({"documents": [)" + replace_all(done.out, "\n}\n{\n", "\n},\n{\n") + "]}"};
}

bool is_same_value(const Node& one, const Node& other) {
    return one.is_table() && other.is_table()
               ? one.find("name") != nullptr && other.find("name") != nullptr &&
                     json_of(one.at("name")) == json_of(other.at("name"))
               : json_of(one) == json_of(other);
}

} // namespace

Resolved resolve(const std::vector<Source>& sources, const std::string& container) {
    const auto form = container_form_of(sources.front());
    return form == Origin::Form::compose   ? by_compose(sources, !container.empty())
           : form == Origin::Form::quadlet ? by_quadlet(sources.front())
           : form == Origin::Form::pod     ? by_kubectl(sources.front())
                                           : Resolved{};
}

Node placed_as(const Node& resolved, const Node* written, const std::string& otherwise) {
    const std::string& place = written == nullptr ? otherwise : written->place();
    const auto* items = std::get_if<std::vector<Node>>(&resolved.value());
    if (resolved.is_table()) {
        return {place, resolved.key(),
                Node::Table{mapped(resolved.members(), [&](const Node& each) {
                    const bool has_keys = written != nullptr && written->is_table();
                    return placed_as(each, has_keys ? written->find(each.key()) : nullptr, place);
                })}};
    }
    if (items == nullptr) {
        return {place, resolved.key(), resolved.value()};
    }
    const auto* own =
        written == nullptr ? nullptr : std::get_if<std::vector<Node>>(&written->value());
    return {place, resolved.key(), mapped(*items, [&](const Node& each) {
                const auto is_it = [&](const Node& other) { return is_same_value(each, other); };
                const Node* same = own == nullptr                 ? nullptr
                                   : own->size() == items->size() ? &(*own)[&each - items->data()]
                                                                  : first_that(*own, is_it);
                return placed_as(each, same, place);
            })};
}

} // namespace stackrig
