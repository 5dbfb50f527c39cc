// Prints the rig's speed as ratios, each from runs taken in turn. Arguments name the parts to run.
#include "engines/binaries.hpp"
#include "engines/engine_file.hpp"
#include "engines/json_fields.hpp"
#include "host/error.hpp"
#include "host/event_log.hpp"
#include "host/files.hpp"
#include "host/process.hpp"
#include "host/process_events.hpp"
#include "matrices/plan.hpp"
#include "results/json.hpp"
#include "trials/sandbox.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <list>
#include <sys/resource.h>
#include <thread>
#include <unistd.h>

namespace stackrig {
namespace {

/// Does some work, and returns the seconds that count.
using Timed = std::function<double()>;

double seconds_of(const std::function<void()>& work) {
    const auto start = Clock::now();
    work();
    return std::chrono::duration<double>(Clock::now() - start).count();
}

std::string spread(std::vector<double> values) {
    std::ranges::sort(values);
    return fmt::format("{:.2f} ({:.2f} to {:.2f})", values[values.size() / 2], values.front(),
                       values.back());
}

void compare(const std::string& what, int rounds, const Timed& one, const Timed& other) {
    std::vector<double> ones;
    std::vector<double> others;
    std::vector<double> ratios;
    for (int round = 0; round < rounds; ++round) {
        ones.push_back(one());
        others.push_back(other());
        ratios.push_back(ones.back() / others.back());
    }
    fmt::print("{}: ratio {}; {} s against {} s; {} rounds\n", what, spread(ratios), spread(ones),
               spread(others), rounds);
    std::fflush(stdout);
}

/// Runs a command of the rig's, which must give a verdict, and returns what it has printed.
std::string output_of(const Strings& words, const std::function<void()>& meanwhile = [] {}) {
    const Fd output = memory_file();
    Child rig(becoming({words}, {.out = output.get()}));
    std::optional<Exit> exit;
    while (!(exit = rig.wait(after(Milliseconds{100})))) {
        meanwhile();
    }
    if (exit->signal != 0 || exit->code > 1) {
        throw Error(fmt::format("this gave {}, so its time means nothing: {}", exit->text(),
                                shell_line(words)));
    }
    return read_from_start(output);
}

/// Times `stackrig run`, and keeps its results.
double time_run(const Strings& flags, Results* results = nullptr) {
    std::string text;
    const double seconds =
        seconds_of([&] { text = output_of(with({"stackrig", "run", "--json=-"}, flags)); });
    if (results != nullptr) {
        *results = parse_results(text, "the results");
    }
    return seconds;
}

/// Makes a launch's folder, and returns its command. None of this is timed.
Command bare_command(Rig& rig, const Engine& engine, const std::string& id) {
    const fs::path folder = rig.folder() / id;
    const Strings workload{"/bin/sh", "-c", "echo hello"};
    fs::create_directory(folder);
    if (!engine.oci_spec.empty()) {
        run_or_throw({engine.oci_spec, {}, folder});
        write_durably(folder / "config.json", oci_config({read_input(folder / "config.json"),
                                                          rig.files().rootfs(), workload}));
    }
    const Values values{{"id", {id}},
                        {"dir", {folder}},
                        {"rootfs", {rig.files().rootfs()}},
                        {"workload", workload}};
    return engine_command(engine, launch_words(engine, {}, values), id, folder);
}

/// The CPU time of 100 of an engine's own launches, in a process that may have the kernel watch
/// them.
double cpu_of_launches(const std::string& engine, bool watched) {
    const auto launch_all = [&] {
        if (watched && !watch_host()) {
            throw Error(watch_host().error());
        }
        // A rig would begin to watch by itself.
        Journal journal;
        Rig rig(journal, {});
        const auto used = [] {
            rusage usage{};
            getrusage(RUSAGE_CHILDREN, &usage);
            return ((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1'000'000) +
                   usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
        };
        long microseconds = 0;
        // A few launches of a quick engine would measure only the machine's noise.
        long launches = 0;
        for (; microseconds < 1'500'000; ++launches) {
            const Command command = bare_command(rig, load_engine(engine), rig.new_id());
            microseconds -= used();
            run_or_throw(command);
            microseconds += used();
        }
        journal.replay();
        return std::to_string(microseconds * 100 / launches);
    };
    return std::stod(answer_from_child(launch_all, Seconds{600})) / 1e6;
}

void bench_watching() {
    for (const std::string engine : {"runc", "runsc", "bwrap"}) {
        compare(
            "the CPU time of 100 launches of " + engine + ", watched against unwatched", 9,
            [&] { return cpu_of_launches(engine, true); },
            [&] { return cpu_of_launches(engine, false); });
    }
}

void bench_jobs() {
    std::set<std::string> verdicts;
    const auto with = [&](const char* jobs) {
        return [&, jobs] {
            Results results;
            const double seconds = time_run({"--jobs", jobs}, &results);
            std::string all;
            for (const Cell& cell : results.cells) {
                for (const Trial& trial : cell.trials) {
                    all += word_for(cell.label) + word_for(trial.outcome);
                }
            }
            verdicts.insert(all);
            return seconds;
        };
    };
    compare("one job against two", 3, with("1"), with("2"));
    fmt::print("  verdicts: {}\n", verdicts.size() == 1 ? "the same" : "NOT the same");
}

/// One command, as a row of the comparison with another build.
struct Wait {
    std::string name;
    int rounds;
    Strings words;
};

std::vector<Wait> waits(const fs::path& folder) {
    const auto file = [&](const char* name, const std::string& text) {
        write_durably(folder / name, text);
        return "--policy=" + (folder / name).string();
    };
    const std::string unit =
        "[Service]\nNoNewPrivileges=yes\nTasksMax=128\nSystemCallErrorNumber=EPERM\n";
    const Strings check{"check", "--engine=runc", "--route=launch"};
    const Strings tighten{"tighten", "--out", folder / "out"};
    return {{"passing", 9, with(check, {file("pass.conf", unit + "SystemCallFilter=~@swap")})},
            {"failing", 9, with(check, {file("fail.conf", unit + "SystemCallFilter=~@mount")})},
            {"run", 3, {"run"}},
            {"tighten", 5, with(tighten, {"--engine=runc"})},
            {"lab", 3, {"run", "--lab"}},
            {"pod",
             3,
             {"check", "--lab", "--engine=kubernetes", "--route=pod",
              file("pod.toml", "[no-new-privs]")}},
            {"chrony", 1,
             with(tighten, {"--lab", "--lab-package=chrony", "--unit=chrony",
                            "--workload=chronyc tracking"})},
            {"mariadb", 1,
             with(tighten, {"--lab", "--lab-package=mariadb-server", "--unit=mariadb",
                            "--workload=mariadb -e 'select 1'"})},
            {"daemons", 1, {"run", "daemons", "--lab", "--cause-time=0"}}};
}

/// How often a command runs the engines on this host, which the kernel tells for either build.
std::size_t count_engine_runs(const Strings& words) {
    return std::stoul(answer_from_child(
        [&] {
            if (!watch_host()) {
                throw Error(watch_host().error());
            }
            ProcessEvents events;
            output_of(words, [&] { events.drain(); });
            events.drain();
            return std::to_string(std::ranges::count_if(events.lives(), [](const auto& life) {
                return std::ranges::any_of(life.paths, [](const std::string& path) {
                    return has(Strings{"runc", "crun", "runsc", "bwrap"},
                               fs::path(path).filename());
                });
            }));
        },
        Seconds{3600}));
}

/// Those of each lab that a command needs, so that they are not timed.
void make_snapshots(const Strings& build, const Strings& words) {
    const Strings software = filtered(words, [](const std::string& each) {
        return starts_with_any(each, {"--lab-package=", "--engine="});
    });
    const Strings shell = with(with(build, {"lab", "shell"}), software);
    output_of(with(shell, {"--", "true"}));
    if (words.front() == "run") {
        output_of(with(shell, {"--selinux", "--", "true"}));
    }
}

/// This build against another, such as the last release. With no names, it takes every row.
void bench_against(const std::string& program, const Strings& names) {
    const TemporaryFolder folder;
    // A cache of its own keeps either build from removing the other's image.
    const std::array<Strings, 2> builds{
        {{"stackrig"}, {"env", "STACKRIG_CACHE_DIR=/var/cache/stackrig-bench", program}}};
    const std::vector<Wait> all = waits(folder.path());
    require_names("row", names, mapped(all, &Wait::name));
    for (const Wait& wait : all) {
        if (!names.empty() && !has(names, wait.name)) {
            continue;
        }
        const bool is_in_lab = has(wait.words, "--lab");
        // They stay beside this program, for a look at the verdicts.
        const auto results_of = [&](std::size_t build) {
            return fs::canonical("/proc/self/exe")
                .replace_filename(fmt::format("{}-{}.json", wait.name, build));
        };
        const auto words_of = [&](std::size_t build, bool keeps_results) {
            fs::remove_all(folder.path() / "out");
            return with(with(builds.at(build), wait.words),
                        keeps_results ? Strings{"--json", results_of(build)} : Strings{});
        };
        std::array<std::string, 2> counts;
        for (std::size_t build = 0; build < builds.size(); ++build) {
            if (is_in_lab) {
                make_snapshots(builds.at(build), wait.words);
            } else {
                counts.at(build) =
                    fmt::format("{} runs of engines", count_engine_runs(words_of(build, true)));
            }
        }
        const auto timed = [&](std::size_t build) {
            return [&, build] {
                const Strings words = words_of(build, is_in_lab);
                std::string view;
                const double seconds = seconds_of([&] { view = output_of(words); });
                if (const auto took = view.find("This took ");
                    took != std::string::npos && is_in_lab) {
                    counts.at(build) =
                        join(split(view.substr(took, view.find(". ", took) - took)), " ");
                }
                return seconds;
            };
        };
        compare(wait.name, wait.rounds, timed(0), timed(1));
        if (!counts[0].empty()) {
            fmt::print("  {}, against {}\n", counts[0], counts[1]);
        }
        for (const HostRecord& host : parse_results(read_input(results_of(0)), wait.name).hosts) {
            fmt::print("  {}: {} launches take {} ms of {}\n", host.name, host.launches,
                       host.launch_milliseconds, host.milliseconds);
        }
        std::fflush(stdout);
    }
}

void bench_scale() {
    const fs::path folder = "/var/tmp/stackrig-bench-" + random_hex(8);
    fs::create_directory(folder);
    const auto scale = [](const char* what, int count, const std::function<Strings(int)>& flags) {
        compare(
            fmt::format("{} {} against {}", count * 10, what, count), 3,
            [&] { return time_run(flags(count * 10)); }, [&] { return time_run(flags(count)); });
    };
    scale("cells", 35, [&](int cells) {
        Strings flags{"--cause-time=0"};
        for (int i = 0; i < cells / 7; ++i) {
            flags.push_back(fmt::format("--engine={}/e{}.toml", folder.string(), i));
            write_durably(split(flags.back(), "=").at(1),
                          "commands.run = ['env', '{workload}']\nprocess.comm = 'sh'");
        }
        return flags;
    });
    scale("threads", 200, [&](int threads) {
        write_durably(folder / "threads.toml",
                      fmt::format("commands.run = ['{}', 'threads', '{}', "
                                  "'{{workload}}']\nprocess.exe = 'stackrig-bench'",
                                  fs::canonical("/proc/self/exe").string(), threads));
        return Strings{"--engine", folder / "threads.toml", "--layer=seccomp", "--cause-time=0"};
    });
    scale("mounts", 100, [&](int mounts) {
        Strings flags{"--engine=bwrap", "--route=flags", "--layer=seccomp"};
        for (int i = 0; i < mounts; ++i) {
            append(flags, {"--engine-arg=--tmpfs", fmt::format("--engine-arg=/tmp/m{}", i)});
        }
        return flags;
    });
    scale("refused calls", 500, [](int calls) {
        return Strings{
            "--engine=runc", "--route=oci", "--layer=seccomp",
            fmt::format("--workload=for n in $(seq {}); do true 2>&- >/sys/$n; done; :", calls)};
    });
    scale("MiB of output", 50, [](int size) {
        return Strings{"--engine=bwrap", "--runner=direct", "--layer=seccomp", "--cause-time=0",
                       fmt::format("--workload=head -c {} /dev/zero", size << 20)};
    });
    scale("lines of policy", 900, [&](int lines) {
        write_durably(folder / "long.conf",
                      "[Service]\n" + join(Strings(lines, "SystemCallFilter=~reboot"), "\n"));
        return Strings{"--engine=bwrap", "--runner=direct", "--policy", folder / "long.conf"};
    });
    // This needs Podman and Compose.
    const auto check_services = [&](int count) {
        std::string project = "services:\n";
        for (int i = 0; i < count; ++i) {
            project += fmt::format("  s{}: {{image: busybox, cap_drop: [ALL]}}\n", i);
        }
        write_durably(folder / "compose.yaml", project);
        return seconds_of([&] {
            output_of({"stackrig", "check", "--engine=podman", "--fields-only", "--policy",
                       folder / "compose.yaml"});
        });
    };
    compare(
        "10 services against 1", 3, [&] { return check_services(10); },
        [&] { return check_services(1); });
    fs::remove_all(folder);
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    fmt::print("the most memory that the rig or an engine took: {} MiB\n", usage.ru_maxrss / 1024);
}

double time_audit(int sandboxes) {
    std::list<Child> running;
    Pipe started;
    for (int i = 0; i < sandboxes; ++i) {
        running.emplace_back(becoming({{"bwrap", "--die-with-parent", "--unshare-all", "--ro-bind",
                                        "/", "/", "sh", "-c", "echo; exec sleep 600"}},
                                      {.out = started.write.get()}));
        if (char line = 0; read(started.read.get(), &line, 1) != 1) {
            throw_errno("start a sandbox");
        }
    }
    std::string view;
    const double seconds =
        seconds_of([&] { view = run_or_throw({{"stackrig", "inspect", "--all"}}); });
    if (!view.starts_with(fmt::format("{} sandboxes", sandboxes))) {
        throw Error("the audit has miscounted: " + view.substr(0, view.find('\n')));
    }
    return seconds;
}

/// It needs Podman with its generator, and the packages that the images are made of.
void bench_applications() {
    const TemporaryFolder folder;
    for (const auto& [image, lines] :
         {std::pair<std::string, std::string>{"redis",
                                              "Volume=data:/data\nHealthCmd=redis-cli ping"},
          {"postgres", "Volume=data:/var/lib/postgresql/data\nHealthCmd=pg_isready -U postgres"},
          {"nginx", "HealthCmd=wget -qO- 127.0.0.1"},
          {"memcached", ""},
          {"bwrap", "PodmanArgs=--privileged"}}) {
        run_or_throw({{SOURCE_FOLDER "/tests/application_image.sh", "podman", image}},
                     Seconds{600});
        const fs::path file = folder.path() / (image + ".container");
        const fs::path out = folder.path() / image;
        write_durably(file, fmt::format("[Container]\nImage=localhost/{}:1\n{}\n", image, lines));
        const double seconds = seconds_of([&] {
            run_or_throw(
                {{"stackrig", "tighten", "--allow-restart", "--policy", file, "--out", out}},
                Seconds{3600});
        });
        const std::string report = read_input(out / "report.txt");
        fmt::print(
            "tighten of {}: {} launches in {:.0f} s; {}\n", image,
            split(report.substr(report.find("This took"))).at(2), seconds,
            join(filtered(split(read_input(out / file.filename()), "\n"),
                          [](const std::string& line) { return line.starts_with("AddCap"); }),
                 " "));
        std::fflush(stdout);
    }
}

/// The engine of the threads part: it keeps that many while it runs its workload.
int host_threads(int count, const Strings& workload) {
    const Executable program({workload});
    Pipe gate;
    Child child([&] {
        wait_readable({gate.read.get()}, after(Seconds{60}));
        program.exec();
        return 127;
    });
    for (; count > 0; --count) {
        std::thread(pause).detach();
    }
    write_all(gate.write.get(), "!");
    return child.wait(after(Seconds{600})).value_or(Exit{1}).code;
}

void bench(const std::string& part) {
    if (part == "scale") {
        // In a process of its own, so that the peak of memory is not the lab's.
        Child([] {
            bench_scale();
            return std::fflush(stdout);
        }).wait(after(Seconds{3600}));
    } else if (part == "jobs") {
        bench_jobs();
    } else if (part == "applications") {
        bench_applications();
    } else if (part == "watching") {
        bench_watching();
    } else if (part == "audit") {
        compare(
            "an audit of 200 sandboxes against 20", 3, [] { return time_audit(200); },
            [] { return time_audit(20); });
    } else {
        throw InputError(unknown_name(
            "part", part, {"watching", "jobs", "scale", "audit", "applications", "against"}));
    }
    std::fflush(stdout);
}

} // namespace
} // namespace stackrig

int main(int argc, char** argv) {
    using namespace stackrig;
    try {
        const Strings words(argv + 1, argv + argc);
        if (words.size() > 2 && words[0] == "threads") {
            return host_threads(std::stoi(words[1]), {words.begin() + 2, words.end()});
        }
        catch_stop_signals();
        if (words.size() > 1 && words[0] == "against") {
            bench_against(words[1], {words.begin() + 2, words.end()});
            return 0;
        }
        std::ranges::for_each(words.empty() ? Strings{"watching", "jobs", "scale", "audit"} : words,
                              bench);
        return 0;
    } catch (const std::exception& error) {
        write_all(STDERR_FILENO, std::string(error.what()) + "\n");
        return 1;
    }
}
