#include "matrices/checkpoint.hpp"

#include "engines/binaries.hpp"
#include "host/error.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "host/progress.hpp"
#include "lab/image.hpp"
#include "policies/policy_file.hpp"
#include "results/json.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// Changes when one of the files does. Hashing an engine for each trial would take too long.
std::string stamp_of(const std::vector<fs::path>& files) {
    std::string stamp;
    for (const fs::path& file : files) {
        if (struct stat info{}; stat(file.c_str(), &info) == 0 && S_ISREG(info.st_mode)) {
            constexpr off_t small = 1 << 16;
            stamp += info.st_size < small ? sha256_of_file(file)
                                          : fmt::format("{} {} ", info.st_size, info.st_mtime);
        }
    }
    return stamp;
}

} // namespace

Checkpoint::Checkpoint(const Plan& plan, const std::string& place) {
    const TrialOptions& options = plan.options;
    run_ = fmt::format("{} {} {} {} {} {} {}", STACKRIG_VERSION, kernel_release(), active_lsm(),
                       options.workload.command, options.workload.expected, options.image,
                       stamp_of(plan.files));
    if (plan.request.delegated) {
        read(plan.request.checkpoint);
        fd_ = Fd(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
        return;
    }
    std::error_code ignored;
    fs::create_directories(lab_cache() / "notes", ignored);
    file_ = lab_cache() / "notes" /
            sha256(place + fs::current_path(ignored).string() + shell_line(plan.arguments));
    if (plan.request.resume) {
        read(file_);
    }
    fd_ = Fd(open(file_.c_str(),
                  O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC |
                      (plan.request.resume ? 0 : O_TRUNC),
                  0600));
    if (!fd_) {
        file_.clear();
        fd_ = memory_file();
    }
    take_output();
}

void announce_resuming(const Plan& plan, bool has_launches) {
    if (plan.request.resume && !plan.request.delegated) {
        announce(has_launches
                     ? "stackrig: resuming; earlier launches stand unless their files have changed"
                     : "stackrig: nothing is left of a run with these arguments; starting afresh");
    }
}

void Checkpoint::read(const fs::path& file) {
    for (const std::string& line : split(read_or_empty(file), "\n")) {
        try {
            const auto frame = parse_frame(line);
            if (!frame || frame->kind != Frame::Kind::launch) {
                continue;
            }
            for (const Launch& launch : parse_run_part(frame->text).launches) {
                std::vector<Launch>& known = known_[frame->key];
                known.push_back(launch);
                // Nothing can stand on a baseline that has failed, so that engine starts afresh.
                if (launch.purpose == Purpose::workload && launch.stack.empty() &&
                    (launch.starts.empty() || !launch.starts.front().snapshot)) {
                    known.clear();
                }
            }
        } catch (const InputError&) {
            // The run was cut off as it wrote this one.
            continue;
        }
    }
}

void Checkpoint::attach(TrialTarget& target) const {
    const Engine& engine = target.engine();
    // A command may name a script, or any other file that decides what it does.
    std::vector<fs::path> files = programs_of(engine);
    for (const Step& step : engine.steps()) {
        std::ranges::copy(words_of(step), std::back_inserter(files));
    }
    const std::string key = sha256(shell_line({run_, engine.name, stamp_of(files)}));
    if (const auto known = known_.find(key); known != known_.end()) {
        target.take_in({{}, known->second});
    }
    target.on_launch = [this, key](const Launch& launch) {
        // A frame that is lost costs only its launch's time.
        write_all(fd_.get(),
                  framed({Frame::Kind::launch, to_json_text(RunPart{{}, {launch}}), key}));
    };
}

std::string Checkpoint::take_output() {
    const std::string all = read_from_start(fd_);
    return all.substr(std::min(std::exchange(taken_, all.size()), all.size()));
}

void Checkpoint::discard() const {
    unlink(file_.c_str());
}

} // namespace stackrig
