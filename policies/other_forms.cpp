#include "policies/other_forms.hpp"

#include "host/error.hpp"
#include "policies/import.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <sstream>

namespace stackrig {
namespace {

struct OtherForm {
    const char* name;
    /// Between blanks.
    const char* marks;
};

constexpr std::array by_extension{
    OtherForm{"a Quadlet file that is not for one container", ".pod .kube"},
    OtherForm{"a systemd-nspawn file", ".nspawn"},
    OtherForm{"a compiled BPF filter", ".bpf"},
    OtherForm{"a Kafel policy", ".kafel"},
};

/// By how a line starts.
constexpr std::array by_line{
    OtherForm{"a Quadlet file that is not for one container", "[Pod] [Kube]"},
    OtherForm{"a systemd-nspawn file", "[Exec] [Files]"},
    OtherForm{"a systemd unit that is no service or scope",
              "[Socket] [Mount] [Swap] [Slice] [Timer] [Path]"},
    OtherForm{"systemd's own configuration", "[Manager]"},
    OtherForm{"a containers.conf with no [containers]", "[engine]"},
    OtherForm{"containerd's configuration", "[plugins] [plugins."},
    OtherForm{"CRI-O's configuration", "[crio] [crio."},
    OtherForm{"an engine file, for --engine", "[commands] commands.run"},
    OtherForm{"a Minijail policy", "read: exit_group:"},
    OtherForm{"a Firejail profile", "caps.drop caps.keep noblacklist nonewprivs"},
};

constexpr std::array by_key{
    OtherForm{"Firecracker's configuration", "boot-source"},
    OtherForm{"the Docker client's config.json", "auths"},
    OtherForm{"a file of results", "cells"},
};

[[noreturn]] void refuse(const std::string& place, std::string_view form) {
    throw InputError(fmt::format(
        "{}: this is {}, which the rig does not read as a policy; copy its hardening into a policy "
        "file, a systemd drop-in or a seccomp profile, and give that",
        place, form));
}

/// No daemon.json is likely to lack them all.
bool is_daemon_key(const std::string& key) {
    static const Strings starts = split(
        "allow- authorization- bip bridge builder cdi- cgroup- containerd cpu-rt- data-root debug "
        "default- dns exec- experimental features firewall- fixed-cidr group host- hosts icc init "
        "insecure- ip labels live-restore log- max- metrics- mtu no-new-privileges node- "
        "oom-score- pidfile proxies raw-logs registry- runtimes seccomp-profile selinux-enabled "
        "shutdown- storage- swarm- tls userland- userns-remap");
    return starts_with_any(key, starts);
}

bool is_seccompiler_filter(const Node& member) {
    return member.is_table() && member.find("filter") != nullptr &&
           (member.find("default_action") != nullptr || member.find("mismatch_action") != nullptr);
}

} // namespace

void refuse_other_form(const Source& source) {
    const std::string file = source.file;
    const std::string extension = source.file.extension();
    for (const auto& [name, marks] : by_extension) {
        if (has(split(marks), extension)) {
            refuse(file + ":1", name);
        }
    }
    std::vector<std::pair<const char*, Strings>> starts;
    starts.reserve(by_line.size());
    for (const auto& [name, marks] : by_line) {
        starts.emplace_back(name, split(marks));
    }
    // What starts a line far down is more likely part of some long value.
    constexpr int most_lines = 1000;
    std::istringstream lines(plain_text(source));
    std::string line;
    for (int number = 1; number <= most_lines && std::getline(lines, line); ++number) {
        for (const auto& [name, marks] : starts) {
            if (starts_with_any(line, marks)) {
                refuse(fmt::format("{}:{}", file, number), name);
            }
        }
    }
}

void refuse_other_json(const Node& root, const fs::path& file) {
    for (const Node& member : root.members()) {
        for (const auto& [name, key] : by_key) {
            if (member.key() == key) {
                refuse(member.place(), name);
            }
        }
        if (is_seccompiler_filter(member)) {
            refuse(member.place(), "a seccompiler filter, as Firecracker takes");
        }
    }
    if (!root.members().empty() && !contains(file.filename().string(), "daemon") &&
        std::ranges::none_of(root.members(), is_daemon_key, &Node::key)) {
        root.fail("this JSON is no seccomp profile, which has 'defaultAction', and has no usual "
                  "key of Docker's daemon.json; if it is one, name it daemon.json");
    }
}

} // namespace stackrig
