#include "host/child.hpp"
#include "host/files.hpp"
#include "host/lsm.hpp"
#include "host/process.hpp"
#include "host/tracer.hpp"
#include "runners/confinement.hpp"
#include "runners/launch.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// What the launched process says of its own set-up.
struct Report {
    std::array<char, 512> failure{};
    int exec_errno = 0;
};

void send(const Pipe& pipe, int number) {
    write_all(pipe.write.get(), {reinterpret_cast<const char*>(&number), sizeof number});
}

int receive(const Pipe& pipe) {
    int number = 0;
    if (read(pipe.read.get(), &number, sizeof number) != sizeof number) {
        throw Error("the process that keeps the launch has died");
    }
    return number;
}

std::string context_in(const std::vector<Rule>& rules) {
    for (const Rule& rule : rules) {
        if (const auto* selinux = std::get_if<SELinuxRule>(&rule)) {
            return selinux->context;
        }
    }
    return "";
}

void kill_descendants() {
    // No child is left only when every descendant is gone, since orphans come to this process.
    while (waitpid(-1, nullptr, WNOHANG) >= 0) {
        for (const Process& process : find_process_tree({.ids = {}, .ancestors = {getpid()}})) {
            kill_outright(process);
        }
        sigset_t child;
        sigemptyset(&child);
        sigaddset(&child, SIGCHLD);
        const timespec moment{.tv_sec = 0, .tv_nsec = 20'000'000};
        sigtimedwait(&child, nullptr, &moment);
        while (waitpid(-1, nullptr, WNOHANG) > 0) {
        }
    }
}

/// The command runs under a keeper: a subreaper that stays the ancestor of whatever forks away,
/// and kills it all when the launch ends or the rig dies.
class DirectLaunch final : public Running {
public:
    explicit DirectLaunch(const LaunchPlan& launch)
        : context_(context_in(launch.rules)),
          program_(find_program(launch.command.words.at(0)).value_or("")),
          confinement_(launch.rules, launch.group_id.empty() ? launch.id : launch.group_id,
                       launch.user),
          executable_(launch.command), keeper_([&] { return keep(launch); }, SIGTERM) {
        news_.write.close();
        const pid_t pid = receive(news_);
        if (launch.before_exec) {
            launch.before_exec(pid);
        }
        send(gate_, 0);
    }

    std::optional<Ending> ending() override {
        if (!ending_ && wait_readable({fd()}, Clock::now())) {
            ending_ = Ending{Exit::from_wait_status(receive(news_))};
            if (report_->failure[0] != '\0') {
                ending_->set_up = because(report_->failure.data());
            } else if (report_->exec_errno != 0) {
                ending_->set_up = check_selinux_transition(getpid(), context_, program_);
                ending_->executed =
                    because("cannot execute the program: " + errno_text(report_->exec_errno));
            }
        }
        return ending_;
    }

    [[nodiscard]] int fd() const override { return ending_ ? -1 : news_.read.get(); }
    [[nodiscard]] std::vector<pid_t> keepers() const override { return {keeper_.process().pid()}; }

private:
    [[nodiscard]] int keep(const LaunchPlan& launch) const {
        sigset_t awaited;
        sigemptyset(&awaited);
        sigaddset(&awaited, SIGCHLD);
        sigaddset(&awaited, SIGTERM);
        sigprocmask(SIG_BLOCK, &awaited, nullptr);
        setsid();
        prctl(PR_SET_NAME, "launch-keeper");
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        // The signal may have come before it was blocked.
        throw_if_interrupted();

        const pid_t pid = fork();
        if (pid < 0) {
            throw_errno("fork");
        }
        if (pid == 0) {
            become(launch);
        }
        send(news_, pid);
        while (sigwaitinfo(&awaited, nullptr) != SIGTERM) {
            int status = 0;
            for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
                if (ended == pid) {
                    send(news_, status);
                }
            }
        }
        kill_descendants();
        return 0;
    }

    [[noreturn]] void become(const LaunchPlan& launch) const {
        try {
            // An engine that signals its own process group must not hit the keeper.
            setsid();
            receive(gate_);
            executable_.enter(launch.streams);
            confinement_.apply();
            executable_.exec();
            report_->exec_errno = errno;
        } catch (const std::exception& error) {
            std::string_view(error.what())
                .copy(report_->failure.data(), report_->failure.size() - 1);
        }
        _exit(127);
    }

    std::string context_;
    fs::path program_;
    Confinement confinement_;
    Executable executable_;
    Shared<Report> report_;
    /// From the keeper: the command's PID, and later its wait status.
    Pipe news_;
    Pipe gate_;
    Child keeper_;
    std::optional<Ending> ending_;
};

} // namespace

std::unique_ptr<Running> launch_directly(const LaunchPlan& launch) {
    return std::make_unique<DirectLaunch>(launch);
}

} // namespace stackrig
