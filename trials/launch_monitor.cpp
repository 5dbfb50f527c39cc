#include "trials/launch_monitor.hpp"

#include "engines/engine_process.hpp"
#include "host/files.hpp"
#include "host/process.hpp"
#include "host/tracer.hpp"
#include "layers/surroundings_reader.hpp"
#include "layers/thread.hpp"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fmt/format.h>
#include <unistd.h>
#include <utility>

namespace stackrig {
namespace {

/// The readings of a command, all of whose processes are engine processes.
class TracedReadings {
public:
    TracedReadings(Attempt& attempt, LaunchWatch& watch)
        : readings_(attempt.readings), at_exec_(attempt.at_exec), watch_(watch) {}

    void take(const Tracer::Stop& stop);

private:
    void note_orphans(pid_t ending);
    void restore_ancestry(ProcessPosture& process) const;

    void keep(ProcessPosture process, bool settled);

    std::vector<Reading>& readings_;
    std::map<std::string, ThreadKind>& at_exec_;
    LaunchWatch& watch_;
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
    // The end of its process takes a thread out of its stop, and only a part of it was read.
    if (!Tracer::holds(stop.thread)) {
        return;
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
    Reading reading{.engine = {std::move(process)}, .settled = settled};
    watch_.take(reading);
    const ProcessPosture& seen = reading.engine.front();
    ThreadKinds kinds;
    add_kinds(kinds, Role::engine, seen);
    if (constexpr std::size_t most_commands = 256; !settled && at_exec_.size() < most_commands) {
        at_exec_.try_emplace(seen.command, kinds.at(0));
    }
    std::tuple content{settled, kinds, seen.cgroups, seen.threads.front().mount_view};
    if (const auto same = std::ranges::find(kept_, content); same != kept_.end()) {
        // The peak of its tasks only grows.
        readings_.at(same - kept_.begin()).engine[0].threads[0].pids = seen.threads.front().pids;
    } else {
        kept_.push_back(std::move(content));
        readings_.push_back(std::move(reading));
    }
}

/// The lines that name a refusal, or the death of a process as a shell does.
Strings complaints_in(const std::string& errors) {
    Strings words = mapped(std::array{EPERM, EACCES, EROFS, EAFNOSUPPORT, ENOSYS, EAGAIN},
                           [](int error) { return std::string(strerrordesc_np(error)); });
    for (const int signal : {SIGSYS, SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGKILL}) {
        words.emplace_back(sigdescr_np(signal));
    }
    return filtered(split(printable(errors), "\n"), [&](const std::string& line) {
        return std::ranges::any_of(words, [&](const std::string& word) {
            return contains(lower_case(line), lower_case(word));
        });
    });
}

} // namespace

LaunchMonitor::LaunchMonitor(Attempt& attempt, const LaunchRequest& request,
                             WorkloadProtocol& protocol, const Secrets& secrets, bool is_command)
    : attempt_(attempt), on_reading_(request.on_reading), at_gate_(request.at_gate),
      concurrent_(request.concurrent), timeout_(request.timeout), protocol_(protocol),
      secrets_(secrets), out_(request.kept_output, request.output),
      err_(Capture::usual_bytes, request.output),
      watch_(request.watch == nullptr ? own_watch_.emplace(is_command) : *request.watch) {
    if (own_watch_) {
        watch_.follow_cgroup(attempt.sandbox_id);
    }
}

std::unique_ptr<Running> LaunchMonitor::start(LaunchPlan launch, Runner runner) {
    launch.streams.out = out_.writer();
    launch.streams.err = err_.writer();
    launch.lifetime = timeout_ * 2 * concurrent_ + Seconds{60};
    attempt_.commands.push_back(printable(shell_line(launch.command.words)));
    auto running = runner == Runner::systemd ? launch_as_unit(launch) : launch_directly(launch);
    for (const pid_t keeper : own_watch_ ? running->keepers() : std::vector<pid_t>{}) {
        watch_.follow(keeper);
    }
    return running;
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
    watch_.drain();
    err_.drain();
    std::string output = out_.drain();
    protocol_.feed(output);
    return output;
}

std::string LaunchMonitor::step(const Running& running, Deadline until, int also) {
    // The log of events has no descriptor to wait on.
    wait_readable({out_.reader(), err_.reader(), running.fd(), also},
                  std::min({until, deadline(), after(Milliseconds{100})}));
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

void LaunchMonitor::read(const std::function<Reading()>& reader) {
    if (attempt_.readings.empty()) {
        attempt_.start_up_milliseconds = since(started_).count();
    }
    // The time that the rig takes to read is not the engine's.
    const auto before = Clock::now();
    const bool is_first = attempt_.readings.empty();
    if (own_watch_ && !is_first) {
        watch_.end_work();
    }
    watch_.take(attempt_.readings.emplace_back(reader()));
    started_ += Clock::now() - before;
    pass_on_readings();
    if (own_watch_ && is_first) {
        watch_.begin_work();
    }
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
    bool has_asked = false;
    while (!(ending = running.ending()) && Clock::now() < deadline()) {
        if (protocol_.status() && attempt_.readings.size() == 1 && attempt_.readings[0].in_guest &&
            !std::exchange(has_asked, true)) {
            write_all(input.write.get(), WorkloadProtocol::ask_for_report);
        }
        const bool is_done = protocol_.status() && (!has_asked || !protocol_.report().empty());
        const std::size_t waits = (protocol_.ready() ? 1 : 0) + (is_done ? 1 : 0);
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

    TracedReadings traced(attempt_, watch_);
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
        attempt_.missed_descendants = watch_.has_escaped(*tracer);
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

    const auto note = [&](const char* program, const std::optional<Exit>& exit) {
        if (exit && exit->code != 0) {
            attempt_.events.deaths.push_back({.program = program,
                                              .status = exit->text(),
                                              .kind = Death::Kind::failed,
                                              .is_server = true});
        }
    };
    constexpr Milliseconds moment{250};
    if (const auto ending = wait_for(server, after(moment))) {
        note("the server", ending->exit);
    }
    for (const pid_t pid : engine) {
        note("the engine process", watch_.exit_of(pid));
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
    watch_.write_into(attempt_);
    attempt_.milliseconds = since(started_).count();
    const std::string report = protocol_.report();
    attempt_.guest_facts = guest_facts_in(report);
    attempt_.output =
        secrets_.hidden_in(report.empty() ? out_.text() : replace_all(out_.text(), report, ""));
    attempt_.errors = secrets_.hidden_in(err_.text());
    if (!attempt_.readings.empty() && attempt_.readings.back().in_guest) {
        attempt_.events.guests_complaints = complaints_in(attempt_.errors + "\n" + attempt_.output);
    }
    if (const std::string words = last_words(attempt_.errors);
        !attempt_.passed() && !words.empty()) {
        attempt_.detail += ": " + words;
    }
}

} // namespace stackrig
