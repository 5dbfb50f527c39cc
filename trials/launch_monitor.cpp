#include "trials/launch_monitor.hpp"

#include "engines/engine_process.hpp"
#include "host/files.hpp"
#include "host/process.hpp"
#include "host/tracer.hpp"
#include "layers/thread.hpp"

#include <algorithm>
#include <csignal>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// The readings of a command, all of whose processes are engine processes.
class TracedReadings {
public:
    explicit TracedReadings(std::vector<Reading>& readings) : readings_(readings) {}

    void take(const Tracer::Stop& stop);

private:
    void note_orphans(pid_t ending);
    void restore_ancestry(ProcessPosture& process) const;

    void keep(ProcessPosture process, bool settled);

    std::vector<Reading>& readings_;
    /// As each was before a process above it ended.
    std::map<pid_t, ProcessPosture> orphans_;

    /// What each reading holds. A long life must not fill the memory, so none is kept twice.
    std::vector<std::tuple<bool, ThreadKinds, Strings, std::optional<std::size_t>>> kept_;
};

void TracedReadings::take(const Tracer::Stop& stop) {
    const fs::path folder = task_directory(stop.thread);
    auto thread = read_thread(folder);
    if (!thread) {
        return;
    }
    if (const auto filters = thread->filters ? std::nullopt : filters_of_stopped(stop.thread)) {
        thread->set_filters(*filters);
    }

    const pid_t pid =
        parse_number<pid_t>(status_field(read_or_empty(folder / "status"), "Tgid")).value_or(0);
    const auto process = Process::open(pid);
    ProcessPosture seen{.pid = pid,
                        .program = program_in(folder),
                        .command = process ? join(process->arguments(), " ") : "",
                        .threads = {*thread},
                        .cgroups = process ? units_cgroups(*process) : Strings{},
                        .worker = is_worker(folder)};
    restore_ancestry(seen);
    keep(std::move(seen), stop.at_exit);
    if (stop.at_exit && !read_setting(folder / "children").empty()) {
        note_orphans(stop.thread);
    }
}

void TracedReadings::note_orphans(pid_t ending) {
    for (const Process& below : find_process_tree({.ids = {}, .ancestors = {ending}})) {
        if (auto seen = read_posture(below); seen && !seen->threads.empty()) {
            orphans_.try_emplace(below.pid(), std::move(*seen));
        }
    }
}

/// Whether a process is a worker, and a namespace lies within another, shows by the processes
/// above.
void TracedReadings::restore_ancestry(ProcessPosture& process) const {
    const auto found = orphans_.find(process.pid);
    if (found == orphans_.end()) {
        return;
    }
    const ProcessPosture& earlier = found->second;
    process.worker |= earlier.worker && earlier.program == process.program;
    const auto& had = earlier.threads.front().own;
    auto& own = process.threads.front().own;
    for (const std::string& name : had&& own ? had->namespaces : Strings{}) {
        if (has(own->namespaces, split(name).back())) {
            add_once(own->namespaces, name);
        }
    }
}

void TracedReadings::keep(ProcessPosture process, bool settled) {
    ThreadKinds kinds;
    add_kinds(kinds, Role::engine, process);
    if (std::tuple content{settled, kinds, process.cgroups, process.threads.front().mount_view};
        !has(kept_, content)) {
        kept_.push_back(std::move(content));
        readings_.push_back({.engine = {std::move(process)}, .settled = settled});
    }
}

/// What a command's own tracer drives, and never runs another program, is a part of that tracer.
bool has_missed_any(const Tracer& tracer, const ProcessEvents& events) {
    const bool has_let_go = !tracer.released().empty();
    return (has_let_go && !events.complete()) ||
           !std::ranges::all_of(tracer.released(),
                                [&](pid_t pid) { return events.was_traced_by_another(pid); }) ||
           std::ranges::any_of(events.descendants_of(tracer.pid()), [&](const auto& each) {
               const auto [pid, has_execed] = each;
               return !tracer.followed().contains(pid) && (has_execed || !has_let_go);
           });
}

} // namespace

LaunchMonitor::LaunchMonitor(Attempt& attempt, const LaunchRequest& request,
                             WorkloadProtocol& protocol, const Secrets& secrets)
    : attempt_(attempt), on_reading_(request.on_reading), at_gate_(request.at_gate),
      concurrent_(request.concurrent), timeout_(request.timeout), protocol_(protocol),
      secrets_(secrets), out_(request.kept_output, request.output),
      err_(Capture::usual_bytes, request.output) {}

std::unique_ptr<Running> LaunchMonitor::start(LaunchPlan launch, Runner runner) {
    launch.streams.out = out_.writer();
    launch.streams.err = err_.writer();
    launch.lifetime = timeout_ * 2 * concurrent_ + Seconds{60};
    attempt_.commands.push_back(printable(shell_line(launch.command.words)));
    return runner == Runner::systemd ? launch_as_unit(launch) : launch_directly(launch);
}

HttpReply LaunchMonitor::call(const HttpRequest& request) {
    return http_call(request, deadline(), [&] { drain(); });
}

void LaunchMonitor::hear(const std::string& output) {
    drain();
    out_.keep(output);
    protocol_.feed(output);
}

std::string LaunchMonitor::drain() {
    events_.drain();
    err_.drain();
    std::string output = out_.drain();
    protocol_.feed(output);
    return output;
}

std::string LaunchMonitor::step(const Running& running, Deadline until, int also) {
    wait_readable({out_.reader(), err_.reader(), running.fd(), also}, std::min(until, deadline()));
    return drain();
}

std::optional<Ending> LaunchMonitor::wait_for(Running& running, Deadline until) {
    std::optional<Ending> ending;
    while (!(ending = running.ending()) && Clock::now() < std::min(until, deadline())) {
        step(running, until);
    }
    drain();
    return ending;
}

std::vector<Casualty> LaunchMonitor::casualties_so_far() {
    std::set<pid_t> members;
    for (const Reading& reading : attempt_.readings) {
        for (const auto* processes : {&reading.engine, &reading.workload, &reading.helpers}) {
            std::ranges::transform(*processes, std::inserter(members, members.end()),
                                   &ProcessPosture::pid);
        }
    }
    events_.drain();
    std::vector<Casualty> casualties;
    for (const auto& [pid, exit] : events_.failed_among(members)) {
        casualties.push_back({"", exit});
    }
    return casualties;
}

void LaunchMonitor::read(const std::function<Reading()>& reader) {
    if (attempt_.readings.empty()) {
        attempt_.start_up_milliseconds = since(started_).count();
    }
    // The time that the rig takes to read is not the engine's.
    const auto before = Clock::now();
    attempt_.readings.push_back(reader());
    // Once the workload has ended, SIGKILL is how a sandbox is taken down.
    attempt_.casualties = casualties_so_far();
    started_ += Clock::now() - before;
    pass_on_readings();
}

void LaunchMonitor::pass_on_readings() {
    const auto before = Clock::now();
    for (; on_reading_ && passed_on_ < attempt_.readings.size(); ++passed_on_) {
        if (attempt_.readings[passed_on_].settled) {
            on_reading_(attempt_.readings[passed_on_]);
        }
    }
    started_ += Clock::now() - before;
}

void LaunchMonitor::follow(Running& running, Pipe& input, const std::function<Reading()>& reader) {
    std::optional<Ending> ending;
    while (!(ending = running.ending()) && Clock::now() < deadline()) {
        const std::size_t waits = (protocol_.ready() ? 1 : 0) + (protocol_.status() ? 1 : 0);
        if (attempt_.readings.size() < waits) {
            read(reader);
            const auto release = [&] { write_all(input.write.get(), "\n"); };
            if (at_gate_ && attempt_.readings.size() == 1) {
                const auto before = Clock::now();
                at_gate_(release);
                started_ += Clock::now() - before;
            } else {
                release();
            }
            // Some clients stay until their input ends. A terminal that is closed loses the line.
            if (attempt_.readings.size() == 2 && isatty(input.read.get()) == 0) {
                input.write.close();
            }
        } else {
            step(running, deadline());
        }
    }
    drain();
    const auto done = protocol_.check();
    if (!done && protocol_.status()) {
        attempt_.fail(End::failed, done.error());
    }
    judge(ending);
    if (!done) {
        attempt_.fail(End::failed, "exit 0, but " + done.error());
    }
    // An engine that did not wait has left one of the two readings empty.
    attempt_.readings.resize(attempt_.passed() ? 2 : attempt_.readings.size());
}

void LaunchMonitor::trace(LaunchPlan launch, Runner runner, const std::string& expected) {
    constexpr Seconds least_grace{3};
    attempt_.traced = true;

    // The tracer must go first: the launch cannot end while its process is held at a stop.
    std::unique_ptr<Running> running;
    std::optional<Tracer> tracer;
    launch.before_exec = [&](pid_t pid) { tracer.emplace(pid); };
    running = start(std::move(launch), runner);

    TracedReadings traced(attempt_.readings);
    Finder finder(expected);
    std::optional<Ending> ending;
    Strings left;
    for (Deadline until = deadline(); tracer && Clock::now() < until;) {
        while (const auto stop = Clock::now() < until ? tracer->next_stop() : std::nullopt) {
            traced.take(*stop);
            pass_on_readings();
            Tracer::resume(stop->thread);
        }
        const bool had_ended = ending.has_value();
        ending = running->ending();
        if (ending && !had_ended) {
            // What it has left in the background gets time to end, so that its end can be judged.
            until = timeout_ == first_timeout
                        ? std::min(until, after(least_grace + since(started_)))
                        : until;
        }
        left = ending ? tracer->running() : Strings{};

        if (ending && (left.empty() || !ending->exit.ok())) {
            break;
        }
        finder.feed(step(*running, until, tracer->fd()));
    }
    finder.feed(out_.drain());
    judge(ending ? ending : running->ending());
    if (tracer) {
        attempt_.casualties = tracer->casualties();
        attempt_.saw_every_death = true;
        events_.drain();
        attempt_.missed_descendants = has_missed_any(*tracer, events_);
    }
    if (!left.empty()) {
        attempt_.fail(End::failed,
                      "it left " + first_few(left) +
                          " running, whose work the rig cannot judge; keep that in the foreground, "
                          "or describe it in an engine file with `start` and `exec`");
    }
    if (!finder.found()) {
        attempt_.fail(End::failed, "it did not print '" + expected + "'");
    }
}

void LaunchMonitor::note_ending(Running& server, Milliseconds patience) {
    std::set<pid_t> engine;
    for (const Reading& reading : attempt_.readings) {
        std::ranges::transform(reading.engine, std::inserter(engine, engine.end()),
                               &ProcessPosture::pid);
    }
    const auto has_ended = [](pid_t pid) {
        const auto process = Process::open(pid);
        return !process || !process->alive();
    };
    const auto before = Clock::now();
    attempt_.stopped = wait_until(
        [&] {
            drain();
            return std::ranges::all_of(engine, has_ended);
        },
        after(attempt_.passed() ? patience : Milliseconds{}));
    started_ += Clock::now() - before;

    constexpr Milliseconds moment{250};
    if (const auto ending = wait_for(server, after(moment)); ending && ending->exit.code != 0) {
        attempt_.casualties.push_back({"the server", ending->exit, true});
    }
    for (const auto& [pid, exit] : events_.failed_among(engine)) {
        if (engine.contains(pid) && exit.signal == 0) {
            attempt_.casualties.push_back({"the engine process", exit, true});
        }
    }
}

void LaunchMonitor::judge(const std::optional<Ending>& ending) {
    if (!ending) {
        attempt_.fail(End::timed_out, fmt::format("still running after {:.3g} s",
                                                  std::chrono::duration<double>(timeout_).count()));
    } else if (!ending->set_up) {
        attempt_.fail(End::rejected, ending->set_up.error());
    } else if (!ending->executed) {
        attempt_.fail(End::failed, ending->executed.error());
    } else if (!ending->exit.ok()) {
        attempt_.fail(End::failed, ending->exit.text());
    }
}

void LaunchMonitor::close() {
    out_.drain();
    err_.drain();
    if (!attempt_.traced) {
        std::erase_if(attempt_.casualties, std::mem_fn(&Casualty::crashed));
        std::ranges::copy_if(casualties_so_far(), std::back_inserter(attempt_.casualties),
                             &Casualty::crashed);
        attempt_.saw_every_death = events_.complete();
    }
    attempt_.milliseconds = since(started_).count();
    attempt_.output = secrets_.hidden_in(out_.text());
    attempt_.errors = secrets_.hidden_in(err_.text());
    if (const std::string words = last_words(attempt_.errors);
        !attempt_.passed() && !words.empty()) {
        attempt_.detail += ": " + words;
    }
}

} // namespace stackrig
