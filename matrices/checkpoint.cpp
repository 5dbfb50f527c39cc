#include "matrices/checkpoint.hpp"

#include "engines/needs.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "host/progress.hpp"
#include "lab/cache.hpp"
#include "policies/export.hpp"
#include "results/json.hpp"
#include "results/verdict.hpp"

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

/// Version 0.1.0 wrote "note" and results of one cell, with the key in the place of its reason.
std::optional<Frame> frame_of_old_note(const std::string& line, const fs::path& file) {
    constexpr std::string_view mark = "note ";
    if (!line.starts_with(mark)) {
        return std::nullopt;
    }
    const std::string text = line.substr(mark.size());
    const Results results = parse_results(text, file);
    if (results.cells.empty()) {
        return std::nullopt;
    }
    const Cell& cell = results.cells.front();
    return Frame{.kind = cell.trials.empty() ? Frame::Kind::retraction : Frame::Kind::trial,
                 .text = text,
                 .engine = cell.engine,
                 .key = cell.reason};
}

} // namespace

Checkpoint::Checkpoint(const Plan& plan, const std::string& place) {
    const TrialOptions& options = plan.options;
    run_ = fmt::format("{} {} {} {} {} {} {}", STACKRIG_VERSION, kernel_release(),
                       options.workload.command, options.workload.expected, options.repeat,
                       options.image, stamp_of(plan.files));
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
        announce(known_.empty()
                     ? "stackrig: nothing is left of a run with these arguments; starting afresh"
                     : "stackrig: resuming; decided trials stand unless their files have changed");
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

void Checkpoint::read(const fs::path& file) {
    for (const std::string& line : split(read_file(file).value_or(""), "\n")) {
        try {
            auto frame = parse_frame(line);
            frame = frame ? frame : frame_of_old_note(line, file);
            if (frame && frame->kind == Frame::Kind::retraction) {
                known_.erase(frame->engine);
            } else if (frame && frame->kind == Frame::Kind::trial) {
                for (const Cell& cell : parse_results(frame->text, file).cells) {
                    for (const Trial& trial : cell.trials) {
                        known_[frame->engine][frame->key] = trial;
                    }
                }
            }
        } catch (const InputError&) {
            // The run was cut off as it wrote this one.
            continue;
        }
    }
}

std::string Checkpoint::key_for(const Engine& engine, const Placement& placement) const {
    const auto& [policy, route, runner] = placement;
    return sha256(fmt::format("{} {} {} {} {} {}", run_, stamp_of(programs_of(engine)), route.name,
                              name_of(runner), policy.name, policy_table(policy.rule)));
}

std::optional<Trial> Checkpoint::recall(const Engine& engine, const Placement& placement) const {
    const auto trials = known_.find(engine.name);
    if (trials == known_.end()) {
        return std::nullopt;
    }
    const auto found = trials->second.find(key_for(engine, placement));
    // A pass of stackrig 0.1.0 has no proof, and was never checked for losses.
    if (found == trials->second.end() || (holds(found->second) && !found->second.proof)) {
        return std::nullopt;
    }
    return found->second;
}

void Checkpoint::note(const Engine& engine, const Placement& placement, const Trial& trial) const {
    if (trial.outcome != Outcome::inconclusive && trial.outcome != Outcome::skipped) {
        Cell cell;
        cell.trials = {trial};
        write({.kind = Frame::Kind::trial,
               .text = to_json_text({.hosts = {}, .cells = {cell}}),
               .engine = engine.name,
               .key = key_for(engine, placement)});
    }
}

void Checkpoint::retract(const Engine& engine) const {
    write({.kind = Frame::Kind::retraction, .engine = engine.name});
}

void Checkpoint::write(const Frame& frame) const {
    // A frame that is lost costs only its trial's time.
    write_all(fd_.get(), framed(frame));
}

std::string Checkpoint::take_output() {
    const std::string all = read_from_start(fd_);
    return all.substr(std::min(std::exchange(taken_, all.size()), all.size()));
}

void Checkpoint::discard() const {
    unlink(file_.c_str());
}

} // namespace stackrig
