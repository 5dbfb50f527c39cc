#include "engines/engine_process.hpp"

#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/journal.hpp"
#include "host/systemd.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <sys/stat.h>
#include <tuple>

namespace stackrig {

std::string RunningProgram::hash() const {
    return known_hash ? *known_hash : sha256_of_file(name);
}

std::optional<RunningProgram> running_program(const Process& process) {
    const fs::path link = proc_path(process.pid()) / "exe";
    // In another mount namespace, this may be the path of a different file on the host.
    const fs::path path = process.program();
    struct stat info{};
    if (path.empty() || stat(link.c_str(), &info) != 0) {
        return std::nullopt;
    }
    std::error_code ignored;
    if (fs::equivalent(link, path, ignored) &&
        !path.native().starts_with((state_directory() / "").native())) {
        return RunningProgram{path};
    }
    // A large program takes a while, and each launch is read twice.
    static std::map<std::tuple<dev_t, ino_t, time_t, long>, std::string> hashes;
    std::string& hash =
        hashes[{info.st_dev, info.st_ino, info.st_ctim.tv_sec, info.st_ctim.tv_nsec}];
    if (hash.empty()) {
        hash = sha256_of_file(link);
    }
    return RunningProgram{path.filename(), hash};
}

bool matches(const ProcessMatch& match, const Process& process) {
    const Strings words = process.arguments();
    const std::string argv0 = words.empty() ? "" : fs::path(words[0]).filename().string();
    const std::string comm = trim(process.read("comm"));
    const std::string exe = process.program().filename();
    const auto is = [](const std::string& wanted, const std::string& found) {
        return wanted.empty() || wanted == found;
    };
    // The kernel keeps 15 letters of a comm.
    return is(match.argv0, argv0) && is(match.comm.substr(0, 15), comm) && is(match.exe, exe) &&
           (is(match.name, argv0) || is(match.name, comm) || is(match.name, exe)) &&
           (!match.init || process.is_init());
}

const ProcessMatch* first_match_among(const Engine& engine, const std::vector<Process>& processes) {
    for (const ProcessMatch& match : engine.processes) {
        if (&match == &engine.processes.back() ||
            std::ranges::any_of(processes,
                                [&](const Process& each) { return matches(match, each); })) {
            return &match;
        }
    }
    return nullptr;
}

namespace {

/// A launcher has the script among its words too, but not as a shell's first operand.
bool runs_script(const Process& process, const std::string& script) {
    const Strings words = process.arguments();
    if (words.empty() || !(words[0].ends_with("sh") || words[0].ends_with("busybox"))) {
        return false;
    }
    const auto operand = std::find_if(words.begin() + 1, words.end(), [](const std::string& word) {
        return !word.starts_with('-') && word != "sh";
    });
    // An engine may have saved it to a file, which a shell keeps open as one of these.
    const auto holds_it = [&](const char* descriptor) {
        constexpr std::uintmax_t longest = 1 << 20;
        const fs::path file = proc_path(process.pid()) / "fd" / descriptor;
        std::error_code ignored;
        return fs::file_size(file, ignored) < longest && contains(read_or_empty(file), script);
    };
    return operand != words.end() &&
           (contains(*operand, script) || holds_it("10") || holds_it("255"));
}

/// A shell above an engine process that runs the script has only passed the script on.
std::set<pid_t> above_engines_shell(const std::vector<Process>& processes,
                                    const ProcessMatch* match, const std::string& script) {
    std::set<pid_t> above;
    for (const Process& process : processes) {
        if (match != nullptr && matches(*match, process) && runs_script(process, script)) {
            for (auto stat = parse_stat(process.read("stat"));
                 stat && above.insert(stat->parent).second;) {
                stat = parse_stat(read_or_empty(proc_path(stat->parent) / "stat"));
            }
        }
    }
    return above;
}

std::vector<Process> processes_of_sandbox(const Engine& engine, const SandboxQuery& query) {
    TreeRoots roots{.ids = {query.id}, .ancestors = query.keepers, .by_command_line = true};
    if (!engine.id_file.empty()) {
        // A short ID could be part of a neighbour's.
        constexpr std::size_t shortest_id = 12;
        const std::string id = trim(read_untrusted(query.directory / engine.id_file).value_or(""));
        if (id.size() >= shortest_id) {
            roots.ids.push_back(id);
        }
    }
    return find_process_tree(roots);
}

} // namespace

std::vector<Process> processes_of_service(const std::string& unit) {
    Systemd& systemd = Systemd::connection();
    TreeRoots roots;
    if (const auto cgroup = systemd.property(unit, "Service", "ControlGroup"); !cgroup.empty()) {
        roots.ids = {":" + cgroup + "\n", ":" + cgroup + "/"};
    }
    if (const auto main = systemd.main_process(unit)) {
        roots.ancestors = {main->pid()};
    }
    return find_process_tree(roots);
}

Reading read_sandbox(const Engine& engine, const SandboxQuery& query) {

    const bool service = engine.shape == Engine::Shape::service;
    const auto main = service ? Systemd::connection().main_process(engine.unit) : std::nullopt;
    Reading reading{.engine = {}, .saw_workload = service};
    const std::vector<Process> processes =
        service ? processes_of_service(engine.unit) : processes_of_sandbox(engine, query);
    const ProcessMatch* match = first_match_among(engine, processes);
    const std::set<pid_t> launchers = above_engines_shell(processes, match, query.script);
    for (const Process& process : processes) {
        const bool is_engine =
            match == nullptr ? main && main->pid() == process.pid() : matches(*match, process);
        auto posture = has(query.keepers, process.pid()) ? std::nullopt : read_posture(process);
        if (!posture) {
            continue;
        }
        const bool is_shell =
            runs_script(process, query.script) && (is_engine || !launchers.contains(process.pid()));
        reading.saw_workload = reading.saw_workload || is_shell;
        if (query.with_filters && (is_engine || is_shell || query.with_helpers_filters)) {
            read_filters(*posture);
        }
        if (posture->threads.empty()) {
            continue;
        }
        if (!is_engine && !is_shell) {
            reading.helpers.push_back(std::move(*posture));
            continue;
        }
        if (const auto program = is_shell ? std::nullopt : running_program(process)) {
            reading.programs.push_back(*program);
        }
        posture->cgroups = units_cgroups(process);
        (is_engine ? reading.engine : reading.workload).push_back(std::move(*posture));
    }
    // A workload that takes no input has ended by now, and may have run in a container's init's
    // place.
    const bool is_init = match != nullptr && match->init;
    reading.in_guest = !reading.saw_workload && (engine.exec_takes_input || !is_init);
    reading.of_container = is_init || (engine.runs_containers() && reading.saw_workload);
    return reading;
}

} // namespace stackrig
