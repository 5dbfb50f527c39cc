#include "trials/launch_monitor.hpp"

#include "host/tracer.hpp"
#include "layers/filter_dump.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// The readings of a traced command.
class TracedReadings {
public:
    explicit TracedReadings(std::vector<Reading>& readings) : readings_(readings) {}

    void take(pid_t pid, bool stopped) {
        const auto process = Process::open(pid);
        auto posture = process ? read_posture(*process) : std::nullopt;
        if (!posture) {
            return;
        }
        posture->cgroups = units_cgroups(*process);
        // Filters can only be read at a stop. None is ever removed, so those that the process had
        // at its exec are on each of its threads from then on.
        const auto own = stopped ? filters_of_stopped(pid) : std::nullopt;
        if (posture->threads.size() == 1 && own && !at_exec_) {
            at_exec_ = own;
        }
        std::string summary;
        for (Posture& thread : posture->threads) {
            thread.seccomp.filters = own && thread.id == pid ? own : at_exec_;
        }
        for (const ThreadGroup& group : record_of(*posture).threads) {
            summary += std::to_string(group.count);
            for (const auto& [layer, shown] : group.posture) {
                summary += shown;
            }
        }
        // A long life must not fill the memory, so a repeat takes the place of what it repeats.
        if (const auto same = std::ranges::find(summaries_, summary); same != summaries_.end()) {
            readings_.erase(readings_.begin() + (same - summaries_.begin()));
            summaries_.erase(same);
        }
        readings_.push_back({.engine = {std::move(*posture)}, .helpers = {}});
        summaries_.push_back(summary);
    }

    [[nodiscard]] bool begun() const { return !readings_.empty(); }

private:
    std::vector<Reading>& readings_;
    std::optional<SeenFilters> at_exec_;
    Strings summaries_;
};

} // namespace

LaunchMonitor::LaunchMonitor(Attempt& attempt, Milliseconds timeout, WorkloadProtocol& protocol,
                             const Secrets& secrets, Capture::Channel channel)
    : attempt_(attempt), timeout_(timeout), protocol_(protocol), secrets_(secrets),
      out_(Capture::usual_bytes, channel), err_(Capture::usual_bytes, channel) {}

std::unique_ptr<Running> LaunchMonitor::start(Launch launch, Runner runner) {
    launch.streams.out = out_.writer();
    launch.streams.err = err_.writer();
    launch.lifetime = timeout_ * 2 + Seconds{60};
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

void LaunchMonitor::read(const std::function<Reading()>& reader) {
    if (attempt_.readings.empty()) {
        attempt_.start_up_milliseconds = since(started_).count();
    }
    // The time that the rig takes to read is not the engine's.
    const auto before = Clock::now();
    attempt_.readings.push_back(reader());
    started_ += Clock::now() - before;
}

void LaunchMonitor::follow(Running& running, Pipe& input, const std::function<Reading()>& reader) {
    std::optional<Ending> ending;
    while (!(ending = running.ending()) && Clock::now() < deadline()) {
        const std::size_t waits = (protocol_.ready() ? 1 : 0) + (protocol_.status() ? 1 : 0);
        if (attempt_.readings.size() < waits) {
            read(reader);
            write_all(input.write.get(), "\n");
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
        attempt_.fail(Attempt::End::failed, done.error());
    }
    judge(ending);
    if (!done) {
        attempt_.fail(Attempt::End::failed, "exit 0, but " + done.error());
    }
    // An engine that did not wait has left one of the two readings empty.
    attempt_.readings.resize(attempt_.passed() ? 2 : attempt_.readings.size());
}

void LaunchMonitor::trace(Launch launch, Runner runner, const std::string& expected) {
    constexpr Milliseconds between_samples{50};
    // The tracer must go first: the launch cannot end while its process is held at a stop.
    std::unique_ptr<Running> running;
    std::optional<Tracer> tracer;
    launch.before_exec = [&](pid_t pid) { tracer.emplace(pid); };
    running = start(std::move(launch), runner);

    TracedReadings traced(attempt_.readings);
    Finder finder(expected);
    std::optional<Ending> ending;
    Deadline sample = after(between_samples);
    while (!(ending = running->ending()) && tracer && Clock::now() < deadline()) {
        while (const auto stop = tracer->next_stop()) {
            if (stop == Tracer::Stop::exec || traced.begun()) {
                traced.take(tracer->pid(), true);
            }
            tracer->resume();
        }
        if (Clock::now() >= sample) {
            if (traced.begun() && !tracer->gone()) {
                traced.take(tracer->pid(), false);
            }
            sample = after(between_samples);
        }
        finder.feed(step(*running, sample, tracer->fd()));
    }
    finder.feed(out_.drain());
    judge(ending);
    if (!finder.found()) {
        attempt_.fail(Attempt::End::failed, "it did not print '" + expected + "'");
    }
}

void LaunchMonitor::judge(const std::optional<Ending>& ending) {
    if (!ending) {
        attempt_.fail(Attempt::End::timed_out,
                      fmt::format("still running after {:.3g} s",
                                  std::chrono::duration<double>(timeout_).count()));
    } else if (!ending->set_up) {
        attempt_.fail(Attempt::End::rejected, ending->set_up.error());
    } else if (!ending->exit.ok()) {
        attempt_.fail(Attempt::End::failed, ending->exit.text());
    }
}

void LaunchMonitor::close() {
    out_.drain();
    err_.drain();
    attempt_.milliseconds = since(started_).count();
    attempt_.output = secrets_.hidden_in(out_.text());
    attempt_.errors = secrets_.hidden_in(err_.text());
    if (const std::string words = last_words(attempt_.errors);
        !attempt_.passed() && !words.empty()) {
        attempt_.detail += ": " + words;
    }
}

} // namespace stackrig
