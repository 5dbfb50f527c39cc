#include "policies/containers/hardening.hpp"

#include "host/hash.hpp"
#include "policies/containers/readers.hpp"
#include "policies/import.hpp"
#include "policies/yaml_editor.hpp"

#include <fmt/format.h>
#include <sstream>

namespace stackrig {
namespace {

using Grants = std::map<std::string, std::string>;

/// The engines would give a tmpfs to root alone.
constexpr const char* tmpfs_options = ":mode=1777";

/// Each grant's line, below its comment. One that `line_for` leaves empty is left out.
Strings commented(const Grants& grants,
                  const std::function<std::string(const std::string&)>& line_for) {
    Strings lines;
    for (const auto& [name, need] : grants) {
        if (const std::string line = line_for(name); !line.empty()) {
            append(lines, {"# Needed for " + join(split(printable(need)), " ") + ".", line});
        }
    }
    return lines;
}

Strings capability_items(const Hardening& hardening) {
    return commented(hardening.capabilities,
                     [](const std::string& name) { return "- " + name.substr(4); });
}

std::string hardened_service(YamlEditor editor, const std::string& name,
                             const Hardening& hardening) {
    const YamlEditor::Finder service = [&](const std::vector<Node>& documents) {
        return &documents.at(0).at("services").at(name);
    };
    editor.set(service, "cap_drop", "[ALL]");
    if (!hardening.capabilities.empty() || editor.get(service, "cap_add")) {
        editor.set(service, "cap_add", hardening.capabilities.empty() ? "[]" : "",
                   capability_items(hardening));
    }
    if (hardening.has_read_only_root || editor.get(service, "read_only")) {
        editor.set(service, "read_only", hardening.has_read_only_root ? "true" : "false");
    }
    const auto item = [](const std::string& text) {
        return "- " + toml_quote(replace_all(text, "$", "$$"));
    };
    editor.extend(service, "tmpfs", commented(hardening.writable, [&](const std::string& path) {
                      return is_volatile(path) ? item(path + tmpfs_options) : "";
                  }));
    editor.extend(service, "volumes", commented(hardening.writable, [&](const std::string& path) {
                      return is_volatile(path) ? "" : item(path);
                  }));
    if (hardening.pids_limit) {
        editor.set(service, "pids_limit",
                   fmt::format("{} # Needed {}.", hardening.pids_limit->first,
                               hardening.pids_limit->second));
    }
    const auto options = editor.get(service, "security_opt");
    const Strings own = options ? options->strings() : Strings{};
    const Strings others = filtered(
        own, [](const std::string& each) { return !each.starts_with("no-new-privileges"); });
    const bool has_flag = has(own, "no-new-privileges") || has(own, "no-new-privileges:true") ||
                          has(own, "no-new-privileges=true");
    if (own != others && !(has_flag && hardening.has_no_new_privs)) {
        editor.set(service, "security_opt", toml_list(others));
    }
    Strings more;
    if (hardening.has_no_new_privs && !has_flag) {
        more.emplace_back("- no-new-privileges:true");
    }
    if (!hardening.seccomp.empty()) {
        more.push_back(item("seccomp=" + hardening.seccomp));
    }
    editor.extend(service, "security_opt", more);
    return editor.text();
}

std::string hardened_pod(YamlEditor editor, const std::string& name, const Hardening& hardening) {
    using Documents = const std::vector<Node>&;
    const YamlEditor::Finder container = [&](Documents all) {
        return find_pod_container(all, name).first;
    };
    const YamlEditor::Finder spec = [&](Documents all) {
        return find_pod_container(all, name).second;
    };
    const YamlEditor::Finder context = editor.map_at(container, "securityContext");
    editor.set(context, "allowPrivilegeEscalation", hardening.has_no_new_privs ? "false" : "true");
    editor.remove(context, "stackrig");
    Strings capabilities{"drop: [ALL]"};
    if (!hardening.capabilities.empty()) {
        capabilities.emplace_back("add:");
        append(capabilities, mapped(capability_items(hardening),
                                    [](const std::string& line) { return "  " + line; }));
    }
    editor.set(context, "capabilities", "", capabilities);
    if (hardening.has_read_only_root || editor.get(context, "readOnlyRootFilesystem")) {
        editor.set(context, "readOnlyRootFilesystem",
                   hardening.has_read_only_root ? "true" : "false");
    }
    if (!hardening.seccomp.empty()) {
        editor.set(context, "seccompProfile", "", {"type: RuntimeDefault"});
    }
    if (hardening.user) {
        editor.set(context, "runAsNonRoot", "true");
        editor.set(context, "runAsUser", std::to_string(*hardening.user));
    }
    const auto volume_for = [&](const std::string& path) {
        return "writable-" + sha256(name + path).substr(0, 8);
    };
    editor.extend(
        container, "volumeMounts", commented(hardening.writable, [&](const std::string& path) {
            return fmt::format("- {{name: {}, mountPath: {}}}", volume_for(path), toml_quote(path));
        }));
    editor.extend(spec, "volumes", mapped(hardening.writable, [&](const auto& each) {
                      return fmt::format("- {{name: {}, emptyDir: {{}}}}", volume_for(each.first));
                  }));
    return editor.text();
}

std::string hardened_quadlet(const std::string& text, const Hardening& hardening) {
    const auto plain = [](const std::string& path) {
        return replace_all(replace_all(path, "%", "%%"), "$", "$$");
    };
    Strings fresh{"DropCapability=all"};
    append(fresh, commented(hardening.capabilities,
                            [](const std::string& name) { return "AddCapability=" + name; }));
    append(fresh, hardening.has_no_new_privs ? Strings{"NoNewPrivileges=true"} : Strings{});
    append(fresh, hardening.has_read_only_root ? Strings{"ReadOnly=true"} : Strings{});
    append(fresh, commented(hardening.writable, [&](const std::string& path) {
               return is_volatile(path) ? "Tmpfs=" + plain(path) + tmpfs_options
                                        : "Volume=" + plain(path);
           }));
    if (const auto& limit = hardening.pids_limit) {
        append(fresh,
               {"# Needed " + limit->second + ".", fmt::format("PidsLimit={}", limit->first)});
    }
    append(fresh, hardening.seccomp.empty()
                      ? Strings{}
                      : Strings{"SeccompProfile=" + plain(hardening.seccomp)});

    const Strings replaced = with(split("AddCapability DropCapability NoNewPrivileges ReadOnly"),
                                  hardening.pids_limit ? Strings{"PidsLimit"} : Strings{});
    Strings lines;
    std::size_t end = 0;
    bool is_in_section = false;
    bool is_dropped = false;
    bool is_continued = false;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line); is_continued = line.ends_with('\\')) {
        const std::string bare = trim(line);
        if (!is_continued) {
            is_in_section = bare.starts_with('[') ? bare == "[Container]" : is_in_section;
            is_dropped = is_in_section && has(replaced, trim(bare.substr(0, bare.find('='))));
        }
        if (!is_dropped) {
            lines.push_back(line);
            end = is_in_section && !bare.empty() && !starts_with_any(bare, {"#", ";"})
                      ? lines.size()
                      : end;
        } else if (!lines.empty() && lines.back().starts_with("# Needed ")) {
            lines.pop_back();
        }
    }
    lines.insert(lines.begin() + static_cast<std::ptrdiff_t>(end), fresh.begin(), fresh.end());
    return join(lines, "\n") + "\n";
}

} // namespace

bool is_volatile(const std::string& directory) {
    return starts_with_any(directory + "/",
                           split("/run/ /tmp/ /var/cache/ /var/lock/ /var/run/ /var/tmp/"));
}

std::string with_hardening(const Source& source, const Application& application,
                           const Hardening& hardening) {
    const std::string text = plain_text(source);
    const std::string changed =
        application.form == Origin::Form::quadlet ? hardened_quadlet(text, hardening)
        : application.form == Origin::Form::pod
            ? hardened_pod({text, source.file}, application.name, hardening)
            : hardened_service({text, source.file}, application.name, hardening);
    return contains(source.text, "\r\n") ? replace_all(changed, "\n", "\r\n") : changed;
}

} // namespace stackrig
