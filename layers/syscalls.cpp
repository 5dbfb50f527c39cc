#include "layers/syscalls.hpp"

#include "host/command.hpp"
#include "host/embedded.hpp"
#include "host/files.hpp"
#include "layers/newer_syscalls.hpp"

#include <algorithm>
#include <linux/audit.h>
#include <memory>
#include <seccomp.h>

namespace stackrig {
namespace {

std::vector<Call> list_calls() {
    constexpr int x32_bit = 0x40000000;
    constexpr int highest = 600;
    std::vector<Call> calls;
    for (const std::uint32_t arch : host_architectures()) {
        const int base = arch == SCMP_ARCH_X32 ? x32_bit : 0;
        const std::map<int, std::string> newer = newer_calls(arch);
        for (int number = base; number < base + highest; ++number) {
            const std::unique_ptr<char, void (*)(void*)> name(
                seccomp_syscall_resolve_num_arch(arch, number), std::free);
            // libseccomp files the calls that i386 multiplexes under other numbers.
            if (name ? seccomp_syscall_resolve_name_arch(arch, name.get()) == number
                     : newer.contains(number)) {
                calls.push_back({.name = name ? name.get() : newer.at(number),
                                 .audit_arch = audit_arch_of(arch),
                                 .number = number,
                                 .native = arch == seccomp_arch_native()});
            }
        }
    }
    return calls;
}

/// Each group's calls, and the other groups that it takes in.
using GroupMembers = std::map<std::string, Strings>;

Expected<SyscallGroups> expand_groups(const GroupMembers& members) {
    SyscallGroups groups;
    for (const auto& [name, listed] : members) {
        Syscalls& calls = groups[name];
        std::set<std::string> taken_in;
        for (Strings left = listed; !left.empty();) {
            const std::string word = left.back();
            left.pop_back();
            if (!word.starts_with('@')) {
                calls.insert(word);
            } else if (!members.contains(word)) {
                return because("it does not list " + printable(word));
            } else if (taken_in.insert(word).second) {
                append(left, members.at(word));
            }
        }
    }
    return groups;
}

SyscallGroups read_own_groups() {
    GroupMembers members;
    std::string group;
    for (const std::string& line : split(embedded_files().at("layers/syscall-groups.txt"), "\n")) {
        for (const std::string& word : line.starts_with('#') ? Strings{} : split(line)) {
            if (word.ends_with(':')) {
                group = word.substr(0, word.size() - 1);
            } else {
                members[group].push_back(word);
            }
        }
    }
    return expand_groups(members).value();
}

Expected<SyscallGroups> ask_systemd_for_groups() {
    if (!find_program("systemd-analyze")) {
        return because("this host has no systemd-analyze");
    }
    const Finished listed = run({.words = {"systemd-analyze", "--no-pager", "syscall-filter"},
                                 .environment = {"SYSTEMD_COLORS=0"}});
    return (listed.ok() ? parse_systemd_groups(listed.out) : because(listed.complaint()))
        .map_error([](const std::string& why) {
            return "`systemd-analyze syscall-filter` gave no groups: " + why;
        });
}

} // namespace

const std::vector<std::uint32_t>& host_architectures() {
    static const std::vector<std::uint32_t> architectures = []() -> std::vector<std::uint32_t> {
        switch (seccomp_arch_native()) {
        case SCMP_ARCH_X86_64:
            return {SCMP_ARCH_X86_64, SCMP_ARCH_X86, SCMP_ARCH_X32};
        case SCMP_ARCH_AARCH64:
            return {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM};
        default:
            return {seccomp_arch_native()};
        }
    }();
    return architectures;
}

std::uint32_t audit_arch_of(std::uint32_t token) {
    return token == SCMP_ARCH_X32 ? AUDIT_ARCH_X86_64 : token;
}

const std::vector<Call>& host_calls() {
    static const std::vector<Call> calls = list_calls();
    return calls;
}

CallSet forbidden_by(const SeccompRule& rule) {
    CallSet set;
    for (std::size_t i = 0; const Call& call : host_calls()) {
        // On i386, allowing a socket or IPC call opens these two for it.
        const bool multiplexer = call.name == "socketcall" || call.name == "ipc";
        set[i++] =
            rule.forbids(call.name) && (!multiplexer || rule.list == SeccompRule::List::deny);
    }
    return set;
}

Strings names_in(const CallSet& calls) {
    Strings names;
    for (std::size_t i = 0; const Call& call : host_calls()) {
        if (calls[i++] && call.native) {
            names.push_back(call.name);
        }
    }
    return names;
}

const SyscallGroups& syscall_groups() {
    static const SyscallGroups groups = read_own_groups();
    return groups;
}

Expected<SyscallGroups> parse_systemd_groups(std::string_view listing) {
    GroupMembers members;
    Strings* group = nullptr;
    for (const std::string& line : split(listing, "\n")) {
        const std::string word = trim(line);
        if (word.empty() || word.starts_with('#')) {
            continue;
        }
        // A group's members are indented below its name.
        if (line.starts_with('@')) {
            group = &members[word];
        } else if (group != nullptr && (word.starts_with('@') || could_name_a_syscall(word))) {
            group->push_back(word);
        } else {
            return because("'" + printable(word) + "' is no member of a group");
        }
    }
    if (!members.contains("@default")) {
        return because("it does not list @default");
    }
    return expand_groups(members);
}

const Expected<SyscallGroups>& systemd_groups() {
    static const Expected<SyscallGroups> groups = ask_systemd_for_groups();
    return groups;
}

const SyscallGroups& unit_groups() {
    static const SyscallGroups groups = [] {
        SyscallGroups all = systemd_groups().value_or(SyscallGroups{});
        all.insert(syscall_groups().begin(), syscall_groups().end());
        return all;
    }();
    return groups;
}

bool libseccomp_knows(const std::string& name) {
    return !contains(name, {"\0", 1}) &&
           seccomp_syscall_resolve_name(name.c_str()) != __NR_SCMP_ERROR;
}

bool could_name_a_syscall(const std::string& name) {
    return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
        return std::islower(letter) != 0 || std::isdigit(letter) != 0 || letter == '_';
    });
}

bool is_syscall(const std::string& name) {
    return syscall_groups().at("@known").contains(name) || libseccomp_knows(name);
}

std::optional<Syscalls> syscalls_named(const std::string& name, const SyscallGroups& groups) {
    if (const auto group = groups.find(name); group != groups.end()) {
        return group->second;
    }
    return is_syscall(name) ? std::optional(Syscalls{name}) : std::nullopt;
}

std::string unknown_syscall(const std::string& name) {
    const Syscalls& known = syscall_groups().at("@known");
    Strings valid(known.begin(), known.end());
    for (const auto& [group, members] : syscall_groups()) {
        valid.push_back(group);
    }
    return unknown_name(name.starts_with('@') ? "group" : "syscall", name, valid);
}

bool is_host_call(const std::string& name) {
    static const Syscalls names = [] {
        Syscalls all;
        for (const Call& call : host_calls()) {
            all.insert(call.name);
        }
        return all;
    }();
    return names.contains(name);
}

Strings on_this_host(const Syscalls& calls) {
    return filtered(Strings(calls.begin(), calls.end()), [](const std::string& call) {
        return is_host_call(call) || libseccomp_knows(call);
    });
}

} // namespace stackrig
