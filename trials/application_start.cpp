#include "trials/application_start.hpp"

#include "host/tracer.hpp"
#include "trials/launch_watch.hpp"

#include <csignal>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

constexpr Seconds least_patience{10};

class ApplicationStart {
public:
    ApplicationStart(SandboxContext& context, const Application& application,
                     const LaunchSpec& spec, ApplicationHabits& habits)
        : context_(context), application_(application), spec_(spec), habits_(habits),
          commands_(spec.engine.applications.at(application.form)) {}

    Attempt run() {
        attempt_.sandbox_id = context_.id;
        attempt_.runner = name_of(spec_.launcher);
        attempt_.left_state = true;
        if (start()) {
            habits_.is_job ? see_job_through() : see_server_through();
        }
        watch_.write_into(attempt_);
        attempt_.milliseconds = since(began_).count();
        if (!attempt_.passed()) {
            add_last_words();
        }
        // Its profile may keep its engine from signalling it.
        if (init_ != nullptr && !has_ended() && !spec_.on_reading) {
            std::ranges::for_each(processes(), kill_outright);
        }
        hide_secrets();
        return std::move(attempt_);
    }

private:
    Finished call(const Template& words, Milliseconds timeout, const Strings& workload = {}) {
        // Those words may hold secrets.
        Values shown = context_.values;
        shown["options"] = {"OPTIONS"};
        shown["workload"] = {"COMMAND"};
        add_once(attempt_.commands, printable(shell_line(expand(words, shown))));
        context_.values["workload"] = workload;
        return stackrig::run(context_.command(words), timeout, -1, [&] { watch_.drain(); });
    }

    [[nodiscard]] Milliseconds engines_time() const { return restart_timeout(spec_); }

    /// Those in its container, oldest first. An engine's monitor may share its cgroup.
    [[nodiscard]] std::vector<Process> processes() const {
        std::vector<Process> all = find_process_tree({.ids = {container_}});
        std::erase_if(all, [](const Process& each) {
            std::error_code gone;
            return fs::equivalent(proc_path(each.pid()) / "root", "/", gone) || gone;
        });
        std::map<pid_t, std::uint64_t> ticks;
        for (const Process& each : all) {
            ticks[each.pid()] = parse_stat(each.read("stat"))
                                    .value_or(TaskStat{.name = {}, .start_ticks = UINT64_MAX})
                                    .start_ticks;
        }
        std::ranges::sort(all, {}, [&](const Process& each) {
            return std::tuple(ticks[each.pid()], !each.is_init(), each.pid());
        });
        return all;
    }

    bool has_ended() {
        watch_.drain();
        return init_ == nullptr || init_->ended.has_value();
    }

    /// False unless it runs.
    bool start() {
        const Finished started = call(commands_.start, engines_time());
        container_ =
            commands_.find.empty() ? context_.id : trim(call(commands_.find, engines_time()).out);
        // A short ID could be a part of a neighbour's.
        constexpr std::size_t shortest_id = 12;
        container_ = container_.size() < shortest_id ? context_.id + "-none" : container_;
        bool is_guest = false;
        // The runtime becomes the application only a moment after the engine has returned.
        wait_until(
            [&] {
                const std::vector<Process> all = processes();
                const ProcessMatch& first = spec_.engine.processes.front();
                is_guest = !first.init && std::ranges::any_of(all, [&](const Process& each) {
                    return matches(first, each);
                });
                init_ = watch_.follow_container(container_, all.empty() ? 0 : all.front().pid());
                const auto is_gate = [](const Process& each) {
                    return each.program().filename() == gate_program;
                };
                return all.empty() || is_guest ||
                       (init_ != nullptr && (!habits_.is_job || std::ranges::any_of(all, is_gate)));
            },
            after(least_patience));
        up_ = Clock::now();
        if (is_guest) {
            attempt_.fail(End::unprepared,
                          "it runs on a kernel of its own, where the rig cannot watch it; check "
                          "its security fields with --fields-only");
        } else if (!watch_host()) {
            attempt_.fail(End::unprepared, watch_host().error());
        } else if (!started.ok()) {
            attempt_.fail(started.exit ? End::failed : End::timed_out,
                          "it did not start: " + started.complaint());
        } else if (has_ended()) {
            fail_for_its_end();
        }
        return attempt_.passed();
    }

    void fail_for_its_end() {
        attempt_.fail(End::failed, init_ == nullptr ? "it ended at once"
                                                    : "it ended with " + init_->exit.text());
        may_be_job_ = init_ == nullptr || init_->exit.ok();
    }

    void read() {
        Reading reading{.engine = {}, .of_container = true};
        for (const Process& process : processes()) {
            auto posture = read_posture(process);
            if (posture && spec_.read_filters) {
                read_filters(*posture);
            }
            if (posture && !posture->threads.empty()) {
                // The gate only holds the job's place.
                if (posture->program == gate_program) {
                    posture->program = posture->threads.front().name = application_.name;
                }
                // Its arguments may be secret.
                posture->command = posture->program;
                (process.pid() == init_->pid ? reading.engine : reading.helpers)
                    .push_back(std::move(*posture));
            }
        }
        attempt_.start_up_milliseconds = since(began_).count();
        watch_.take(attempt_.readings.emplace_back(std::move(reading)));
        if (spec_.on_reading) {
            spec_.on_reading(attempt_.readings.back());
        }
    }

    /// A job is read before it has started any task, and its cgroup ends with it.
    void note_peak() {
        for (ProcessPosture& process : attempt_.readings.back().engine) {
            if (auto& limit = process.threads.front().pids) {
                const PidsHierarchy& pids = PidsHierarchy::of_host().value();
                const auto now = pids.limit_on(pids.top() / limit->cgroup.relative_path());
                limit->peak = std::max(limit->peak, now ? now->peak : 0);
            }
        }
    }

    void see_job_through() {
        read();
        if (spec_.on_reading) {
            return;
        }
        const fs::path fifo = context_.folder / "gate" / gate_fifo;
        wait_until(
            [&] {
                return has_ended() || Fd(open(fifo.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
            },
            after(least_patience));
        const auto is_over = [&] {
            note_peak();
            return has_ended();
        };
        if (!wait_until(is_over, after(spec_.timeout))) {
            attempt_.fail(End::timed_out,
                          fmt::format("it still ran after {} s", spec_.timeout.count() / 1000));
        } else if (!init_->exit.ok()) {
            fail_for_its_end();
        } else if (const std::string& expected = spec_.workload.expected; !expected.empty()) {
            const Finished logs = call(commands_.logs, engines_time());
            if (!contains(logs.out + logs.err, expected)) {
                attempt_.fail(End::failed, "it did not print '" + expected + "'");
            }
        }
    }

    /// Until it has for a while run no new program and used little of the CPU.
    void await_quiet(Milliseconds window, Milliseconds patience = least_patience) {
        std::size_t programs = 0;
        std::uint64_t ticks = 0;
        const Deadline limit = after(patience);
        for (bool is_first = true; !has_ended() && Clock::now() < limit; is_first = false) {
            std::uint64_t now = 0;
            for (const Process& each : processes()) {
                now += parse_stat(each.read("stat")).value_or(TaskStat{}).cpu_ticks;
            }
            // A tick is 10 ms.
            const bool is_idle = now <= std::exchange(ticks, now) + (window.count() / 50);
            if (std::exchange(programs, watch_.programs_run()) == watch_.programs_run() &&
                is_idle && !is_first) {
                return;
            }
            wait_until([&] { return has_ended(); }, after(window));
        }
    }

    /// A try that fails only shows that it is not ready, unless a call was refused in it.
    void await_pass(const char* what, const Template& words, const Strings& command,
                    Deadline deadline, const std::string& expected = {}) {
        for (;;) {
            const auto began = Clock::now();
            const Finished done = call(words, spec_.timeout, command);
            if (done.ok() && contains(done.out, expected)) {
                return;
            }
            watch_.discount_visitors_since(began);
            if (wait_until([&] { return has_ended(); }, after(Milliseconds{200}))) {
                return fail_for_its_end();
            }
            if (Clock::now() >= deadline) {
                return attempt_.fail(
                    done.exit ? End::failed : End::timed_out,
                    done.ok() ? fmt::format("{} did not print '{}'", what, expected)
                              : fmt::format("{} failed with {}", what, done.complaint()));
            }
        }
    }

    void await_health() {
        const Milliseconds patience =
            habits_.slowest == Milliseconds{}
                ? spec_.timeout
                : std::min(spec_.timeout,
                           std::max<Milliseconds>(least_patience, 4 * habits_.slowest));
        // An entrypoint may first run the server by itself, to set its data up.
        constexpr int most_rounds = 3;
        for (int round = 0; round < most_rounds && attempt_.passed(); ++round) {
            const bool by_engine = application_.is_probed_by_engine;
            await_pass("its health check", by_engine ? commands_.ready : commands_.exec,
                       habits_.health_check, after(patience));
            const std::size_t programs = watch_.programs_run();
            habits_.slowest = std::max(habits_.slowest, since(up_));
            await_quiet(Milliseconds{300});
            if (programs == watch_.programs_run()) {
                return;
            }
        }
    }

    void see_server_through() {
        const bool has_check = !habits_.health_check.empty() || application_.is_probed_by_engine;
        const Workload& workload = spec_.workload;
        const bool is_untested = !has_check && workload.command.empty();
        if (is_untested && habits_.may_be_slow_job) {
            await_quiet(Seconds{5}, spec_.timeout / 2);
        }
        await_quiet(Milliseconds{has_check ? 300 : 700});
        if (has_check) {
            await_health();
        }
        if (attempt_.passed() && !workload.command.empty()) {
            await_pass("the workload", commands_.exec, {"/bin/sh", "-c", workload.command},
                       after(has_check ? Seconds{} : least_patience), workload.expected);
            await_quiet(Milliseconds{300});
        }
        if (is_untested || (attempt_.passed() && !spec_.engine.is_searched && !spec_.on_reading)) {
            constexpr Seconds to_stay_up{5};
            wait_until([&] { return has_ended(); }, up_ + to_stay_up);
        }
        if (attempt_.passed() && !has_ended()) {
            read();
        }
        if (has_ended()) {
            fail_for_its_end();
        } else if (attempt_.passed() && !spec_.on_reading) {
            stop(is_untested);
        }
    }

    void stop(bool is_all_that_is_asked) {
        watch_.end_work();
        const Finished done = call(commands_.stop, engines_time());
        wait_until([&] { return has_ended(); }, after(least_patience));
        attempt_.stopped = has_ended() && init_->exit.signal != SIGKILL;
        if (attempt_.stopped && init_->exit.code != 0) {
            attempt_.events.deaths.push_back({.program = "the server",
                                              .status = init_->exit.text(),
                                              .kind = Death::Kind::failed,
                                              .is_server = true});
        }
        const bool is_bare = spec_.is_baseline;
        if (!attempt_.stopped && is_bare && is_all_that_is_asked) {
            attempt_.fail(End::failed, "it has no health check, and does not stop on its stop "
                                       "signal, so nothing shows that it works; give --workload");
        } else if (!attempt_.stopped && !is_bare && spec_.stop_patience > Milliseconds{}) {
            attempt_.fail(End::timed_out, "it does not stop on its stop signal" +
                                              (done.ok() ? "" : " (" + done.complaint() + ")"));
        }
    }

    void add_last_words() {
        const Finished logs = call(commands_.logs, engines_time());
        // A secret must be hidden before it may be cut in two.
        const std::string words =
            logs.ok() ? last_words(application_.without_secrets(logs.out + logs.err)) : "";
        attempt_.detail += words.empty() ? "" : ": " + words;
        if (habits_.is_job && attempt_.readings.empty() && contains(attempt_.detail, gate_point)) {
            attempt_.end = End::unprepared;
            attempt_.detail = "the rig cannot hold it at a gate, to read it: " + attempt_.detail;
        }
        habits_.is_job |= may_be_job_;
    }

    void hide_secrets() {
        attempt_.detail = application_.without_secrets(attempt_.detail);
        std::erase_if(attempt_.events.refusals, [](const Refusal& each) {
            return each.program == gate_program && each.call != "execve";
        });
        // A short value is more likely a part of a path by chance, as a user's name is.
        constexpr std::size_t shortest_in_a_path = 12;
        Application named;
        std::ranges::copy_if(application_.secrets,
                             std::inserter(named.secrets, named.secrets.end()),
                             [](const auto& each) { return !each.first.starts_with('/'); });
        for (Refusal& each : attempt_.events.refusals) {
            each.path = named.without_secrets(each.path, shortest_in_a_path);
        }
    }

    SandboxContext& context_;
    const Application& application_;
    const LaunchSpec& spec_;
    ApplicationHabits& habits_;
    const ApplicationCommands& commands_;
    LaunchWatch watch_{true};
    Attempt attempt_;
    Clock::time_point began_ = Clock::now();
    Clock::time_point up_;
    /// The engine's ID for it, which its cgroup's name holds.
    std::string container_;
    const ProcessEvents::Life* init_ = nullptr;
    bool may_be_job_ = false;
};

} // namespace

Attempt start_application(SandboxContext& context, const Application& application,
                          const LaunchSpec& spec, ApplicationHabits& habits) {
    return ApplicationStart(context, application, spec, habits).run();
}

} // namespace stackrig
