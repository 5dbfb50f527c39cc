#include "trials/exposure/program.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "layers/filter.hpp"
#include "layers/pairing.hpp"
#include "probe/program.hpp"

#include <algorithm>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

namespace stackrig {
namespace {

const fs::path installed_path = "/bin/stackrig-probe";

/// Memory comes first, since the others may be part of the user's root.
constexpr std::array unpacking_directories{"/dev/shm", "/tmp", "/var/tmp"};

Strings carried_paths(const std::string& id) {
    Strings paths;
    for (const char* directory : unpacking_directories) {
        paths.push_back(fmt::format("{}/.{}-probe", directory, id));
    }
    return paths;
}

Fd sealed_program() {
    Fd file(memfd_create("stackrig-probe", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file || !write_all(file.get(), probe::program_bytes()) ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) !=
            0) {
        throw_errno("put the probe into memory");
    }
    return file;
}

/// Nothing unless the rig knows the probe, and asked for the path.
std::optional<std::string> probe_named(const std::string& word, const Strings& paths) {
    const auto colon = word.find(':');
    std::string name = word.substr(0, colon);
    if (description_of(name) == nullptr) {
        return std::nullopt;
    }
    if (colon == std::string::npos) {
        return name;
    }
    const auto index = parse_number<std::size_t>(word.substr(colon + 1)).value_or(paths.size());
    return index < paths.size() ? std::optional(name + ":" + paths[index]) : std::nullopt;
}

/// Whether the thing can be reached only by opening a file.
bool needs_open_call(const probe::Description& probe) {
    return probe.kind == ProbeKind::leak ||
           starts_with_any(probe.name, split("dev_ cgroup_ proc_sys_ password_ home_ write_sys "
                                             "write_proc_sys disks see_other_"));
}

} // namespace

Expected<> can_probe() {
    if (probe::program_bytes().empty()) {
        return because("the probe is supported only on x86-64");
    }
    static const Finished trial = run(probe_command({"--exit"}));
    return require(trial.ok(), "this host does not let the probe run: " + trial.complaint());
}

Command probe_command(const Strings& arguments) {
    static const Fd program = sealed_program();
    Command command{.words = {fmt::format("/proc/self/fd/{}", program.get())},
                    .environment = {"LANG=C"}};
    append(command.words, arguments);
    return command;
}

Strings probe_arguments(const Strings& paths) {
    Strings arguments = split(run_or_throw(probe_command({"--facts"})));
    if (in_lab()) {
        // Nothing there belongs to anyone, and an emulated CPU is slow.
        append(arguments, {"--load-modules", "--timeout=20000"});
    }
    for (const std::string& path : paths) {
        arguments.push_back("--path=" + path);
    }
    return arguments;
}

void write_probe(const fs::path& file) {
    if (!probe::program_bytes().empty()) {
        create_file(file, probe::program_bytes());
        fs::permissions(file, fs::perms{0755});
    }
}

fs::path install_probe(const fs::path& root) {
    fs::path file = root / installed_path.relative_path();
    write_probe(file);
    return file;
}

Workload installed_probe(const Strings& arguments) {
    return {fmt::format("exec {} {}", installed_path.string(), shell_line(arguments)), ""};
}

Workload carried_probe(const Strings& arguments, const std::string& id) {
    // With -C the shell follows no link that was planted under the name. --exit shows whether the
    // directory lets a program run.
    return {fmt::format("set -C; for p in {}; do "
                        "if echo {} | base64 -d >$p && chmod 700 $p && $p --exit; "
                        "then $p {}; rm -f $p; exit 0; fi; rm -f $p; done; exit 1",
                        shell_line(carried_paths(id)), probe::program_in_base64(),
                        shell_line(arguments)),
            ""};
}

void remove_carried_probe(const std::string& id) {
    for (const std::string& path : carried_paths(id)) {
        unlink(path.c_str());
    }
}

std::string failed_call(const Observation& seen) {
    const auto call = std::ranges::find_if(
        host_calls(), [&](const Call& each) { return each.native && each.number == seen.syscall; });
    return call == host_calls().end() ? "" : call->name;
}

Observations parse_observations(std::string_view output, const Strings& paths) {
    constexpr std::size_t field_count = 8;
    constexpr std::size_t digest_size = 16;
    Observations all;
    for (const std::string& line : split(output, "\r\n")) {
        const Strings fields = split(line);
        // A guest's kernel may print into the middle of a line.
        if (fields.size() != field_count || fields[0] != probe::line_prefix ||
            (fields[7] != "-" && fields[7].size() != digest_size)) {
            continue;
        }
        const auto name = probe_named(fields[2], paths);
        const auto answer = value_for<Answer>(fields[3]);
        const auto error = parse_number<int>(fields[4]);
        const auto cause = value_for<probe::Cause>(fields[5]);
        if (name && answer && error && cause) {
            all[*name] = {{*answer, *cause, *error},
                          parse_number<int>(fields[6]),
                          parse_number<std::uint64_t>(fields[7], 16)};
        }
    }
    return all;
}

void complete_behind_filters(Observations& filtered, const Observations& unfiltered,
                             const RefusedCalls& refused) {
    const bool may_open = std::ranges::any_of(split("open openat openat2"), [&](auto& call) {
        return !refused.always.contains(call) && !refused.by_argument.contains(call);
    });
    const bool cannot_open = std::ranges::all_of(
        split("open openat openat2 creat open_by_handle_at io_uring_setup"), [&](auto& call) {
            return refused.always.contains(call) && refused.always.contains("32-bit:" + call);
        });
    for (auto& [name, seen] : filtered) {
        const probe::Description* known = description_of(name);
        if (known == nullptr || known->kind >= ProbeKind::function || !seen.was_cut_short()) {
            continue;
        }
        const Observation bare = observation_of(unfiltered, name);
        const bool at_a_file = has(split("openat newfstatat getdents64"), failed_call(seen));
        const bool opens = needs_open_call(*known);
        if (bare.answer == Answer::closed || bare.answer == Answer::absent ||
            (at_a_file && may_open && (opens || name.starts_with("write_")))) {
            seen = bare;
        } else if (at_a_file && cannot_open && opens) {
            seen.answer = Answer::closed;
            seen.cause = seen.cause == probe::Cause::killed ? seen.cause : probe::Cause::call;
        }
    }
}

void hold_against_host(Observations& seen, const std::vector<Observations>& hosts,
                       bool on_hosts_kernel) {
    for (auto& [name, leak] : seen) {
        const probe::Description* known = description_of(name);
        if (known == nullptr || known->kind != ProbeKind::leak) {
            continue;
        }
        const auto digest = std::exchange(leak.digest, std::nullopt);
        if (leak.answer != Answer::open) {
            continue;
        }
        const std::string& identifier = name;
        const auto any_host = [&](const auto& wanted) {
            return std::ranges::any_of(hosts, [&](const Observations& host) {
                return wanted(observation_of(host, identifier));
            });
        };
        if (known->stability == probe::Stability::ticking
                ? on_hosts_kernel
                : digest &&
                      any_host([&](const Observation& own) { return own.digest == digest; })) {
            if (known->stability == probe::Stability::common) {
                leak.answer = Answer::unknown;
                leak.cause = probe::Cause::foreign;
            }
            continue;
        }
        leak.cause = probe::Cause::foreign;
        if (hosts.empty() ||
            any_host([](const Observation& own) { return own.answer == Answer::unknown; })) {
            leak.answer = Answer::unknown;
        } else if (any_host([](const Observation& own) { return own.answer == Answer::open; })) {
            leak.answer = Answer::closed;
        } else {
            leak.answer = Answer::absent;
        }
    }
}

} // namespace stackrig
