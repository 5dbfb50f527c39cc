#include "tests/support/support.hpp"

#include "commands/output.hpp"
#include "host/journal.hpp"
#include "host/mounts.hpp"
#include "policies/document.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <sys/inotify.h>
#include <unistd.h>

namespace stackrig::test {
namespace {

/// Learns the IDs of the runs in one state directory. Each run makes a folder there that is named
/// by its ID, and the kernel remembers that after the folder is gone.
class RunIds {
public:
    explicit RunIds(const fs::path& state) : events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
        fs::create_directories(state);
        REQUIRE(inotify_add_watch(events_.get(), state.c_str(), IN_CREATE) >= 0);
    }

    const Strings& so_far() {
        std::array<char, 4096> buffer{};
        for (ssize_t size = 0; (size = read(events_.get(), buffer.data(), buffer.size())) > 0;) {
            inotify_event event{};
            for (ssize_t at = 0; at < size; at += static_cast<ssize_t>(sizeof event + event.len)) {
                std::memcpy(&event, &buffer[at], sizeof event);
                REQUIRE((event.mask & IN_CREATE) != 0);
                if (const std::string name = &buffer[at + sizeof event];
                    name.starts_with("stackrig-")) {
                    ids_.push_back(name);
                }
            }
        }
        return ids_;
    }

private:
    Fd events_;
    Strings ids_;
};

// The LSMs' policies bear no run's ID. Where there is an LSM, the cases run one at a time.
const std::string lsm_state_script = R"sh(
        sort /sys/kernel/security/apparmor/profiles | grep -v containers-default
        [ -e /sys/fs/selinux/enforce ] && semodule -l)sh";

/// $0 is the state directory, and $1 has it and the runs' IDs, one on each line.
const std::string own_state_script = R"sh(
        exec 2>/dev/null
        find /sys/fs/cgroup -type d -name '*stackrig*' | grep -F "$1"
        find "$0" -mindepth 1 ! -name journal
        grep -F "$1" /proc/self/mountinfo
        grep -lasF "$(echo "$1" | sed 's/^/STACKRIG_SANDBOX=/')" /proc/[0-9]*/environ
        # A keeper is a fork of the rig, and so has the rig's environment.
        for pid in $(pgrep -x launch-keeper); do
            grep -qzxF "STACKRIG_STATE_DIR=$STACKRIG_STATE_DIR" /proc/$pid/environ &&
                echo launch-keeper $pid
        done)sh" + lsm_state_script + "\ntrue";

} // namespace

const char* const docker_works = R"sh(
    [ -e /root/imported ] || {
        tar -C /usr -c bin/busybox | docker import - check >/dev/null && touch /root/imported
    } && docker run --rm --network=none check /bin/busybox true)sh";

Scratch::Scratch() : path_(fs::path("/var/tmp") / ("rig-test-" + random_hex(8))) {
    fs::create_directory(path_);
    fs::permissions(path_, fs::perms::all);
}

Scratch::~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

std::string Scratch::write(const std::string& name, std::string_view text, mode_t mode) const {
    write_durably(path_ / name, text, mode);
    return path_ / name;
}

std::string Scratch::engine(const std::string& script, const std::string& more) const {
    return write("plain.toml",
                 fmt::format("[commands]\nrun = [\"sh\", \"-c\", {}, \"sh\", \"{{workload}}\"]\n"
                             "[process]\ncomm = \"sh\"\n{}",
                             toml_quote(script), more));
}

Command rig_command(const Strings& arguments) {
    // In the lab it is on the PATH.
    const std::string built = environment_variable("STACKRIG");
    Strings words{built.empty() ? "stackrig" : built};
    append(words, arguments);
    return {words};
}

Finished run_rig(const Strings& arguments) {
    Finished finished = run(rig_command(arguments), Seconds{1400});
    REQUIRE_MESSAGE(finished.exit.has_value(), finished.err);
    REQUIRE_MESSAGE(finished.exit->signal == 0, finished.err);
    return finished;
}

/// For tests/keep_evidence.sh. It keeps only what the judge reads, and what it has said.
static void keep_evidence(Results results) {
    const std::string folder = environment_variable("KEEP_EVIDENCE");
    if (folder.empty() || results.hosts.size() != 1) {
        return;
    }
    const std::string name = doctest::getContextOptions()->currentTest->m_name;
    HostRecord& host = results.hosts[0];
    host.name = name;
    host.arguments.clear();
    host.policies.clear();
    host.warnings.clear();
    for (EngineRecord& engine : host.engines) {
        engine = {.name = engine.name,
                  .arguments = {},
                  .version = engine.version,
                  .programs = {},
                  .baselines = {},
                  .evidence = engine.evidence};
    }
    for (Cell& cell : results.cells) {
        cell.host = name;
        for (Trial& trial : cell.trials) {
            trial.launches.clear();
            trial.places.clear();
            trial.policy_files.clear();
        }
    }
    write_results(fmt::format("{}/{:04}.json", folder, list_directory(folder).size()), results);
}

Measured measured(const std::string& subcommand, Strings arguments) {
    const Scratch scratch;
    arguments.insert(arguments.begin(), {subcommand, "--json", scratch / "results.json"});
    if (subcommand != "inspect") {
        arguments.insert(arguments.begin() + 1, "--verbose");
    }
    const Finished finished = run_rig(arguments);
    REQUIRE_MESSAGE(is_present(scratch / "results.json"), finished.err);
    const Results results = read_results(scratch / "results.json");
    keep_evidence(results);
    return {finished.exit->code, results, finished.out};
}

const Cell& Measured::cell(const std::string& engine, const std::string& layer) const {
    const auto found = std::ranges::find_if(results.cells, [&](const Cell& each) {
        return each.engine == engine && each.layer.name() == layer;
    });
    REQUIRE_MESSAGE(found != results.cells.end(), view);
    return *found;
}

const Cell& Measured::only() const {
    REQUIRE_MESSAGE(results.cells.size() == 1, view);
    return results.cells.front();
}

std::string Measured::story(const std::string& engine, const std::string& layer,
                            const std::string& route) const {
    Strings parts;
    for (const Trial& trial : cell(engine, layer).trials) {
        if (trial.route == route) {
            parts.push_back(trial.policy + " " + word_for(trial.outcome));
        }
    }
    return join(parts, ", ");
}

std::string Measured::outcomes() const {
    Strings words;
    for (const Cell& each : results.cells) {
        for (const Trial& trial : each.trials) {
            words.push_back(word_for(trial.outcome));
        }
    }
    return join(words, " ");
}

Finished follow_guide(const std::string& page, const std::string& first) {
    std::string script = first + "\n";
    bool inside = false;
    for (const std::string& line : split(read_input(SOURCE_FOLDER "/docs/" + page), "\n")) {
        script += inside && line != "```" ? line + "\n" : "";
        inside = line.starts_with("```") ? line == "```sh" : inside;
    }
    CHECK_CONTAINS(script, "stackrig ");
    const Scratch scratch;
    return run({.words = {"sh", "-ec", R"(PATH=$0:$PATH; sudo() { "$@"; }; )" + script,
                          fs::path(rig_command({}).words[0]).parent_path()},
                .directory = scratch / ""},
               Seconds{1800});
}

std::string shell(const std::string& script) {
    return run_or_throw({{"/bin/sh", "-c", script}}, Seconds{600});
}

std::string host_state() {
    if (environment_variable("STACKRIG_STATE_DIR").empty()) {
        return shell(host_state_script());
    }
    const std::string state = state_directory();
    static RunIds ids(state);
    Strings marks = ids.so_far();
    marks.push_back(state);
    return run_or_throw({{"/bin/sh", "-c", own_state_script, state, join(marks, "\n")}},
                        Seconds{600});
}

std::string host_state_script() {
    return R"sh(
        exec 2>/dev/null
        find /sys/fs/cgroup -type d \( -name '*stackrig*' -o -name 'docker-*' -o -name 'libpod-*' \)
        find /var/lib/stackrig -mindepth 1 ! -name journal
        grep stackrig /proc/self/mountinfo
        # A lab's tests may be downloading packages at the same time.
        grep -las STACKRIG_SANDBOX /proc/[0-9]*/environ | xargs -r grep -La =stackrig-lab-
        pgrep -x launch-keeper)sh" +
           lsm_state_script + R"sh(
        if [ -e /etc/stackrig-lab ]; then
            systemctl list-units --all --plain --no-legend 'stackrig*'
            systemctl show -p Id,ActiveState,DropInPaths docker docker.socket containerd nginx
            find /run/systemd/system /var/lib/docker -maxdepth 2 -name '*.d' -o -name '*0.*0'
            files=$(find /etc/docker /etc/containers /etc/sub?id* /etc/passwd ! -type d | sort)
            stat -c '%N %U %G %a %Y' $files
            sha256sum $files
        fi
        true)sh";
}

std::string refusal(const std::function<void()>& action) {
    try {
        action();
    } catch (const InputError& error) {
        return error.what();
    }
    return "it was accepted";
}

void await(const std::function<bool()>& condition) {
    REQUIRE(wait_until(condition, after(Seconds{300})));
}

} // namespace stackrig::test
