#pragma once

#include "host/fd.hpp"
#include "matrices/plan.hpp"
#include "trials/target.hpp"

namespace stackrig {

/// The evidence of a run, written down launch by launch, so that --resume need not repeat it.
/// Forked jobs may share it.
class Checkpoint {
public:
    /// `place` tells one host's from another's. Without --resume, it starts empty.
    Checkpoint(const Plan& plan, const std::string& place);

    /// Gives the target the launches that it had made, and logs those to come.
    void attach(TrialTarget& target) const;

    /// Empty if the cache cannot be written.
    [[nodiscard]] const fs::path& file() const { return file_; }

    /// For the output of a rig on another host, in which its launches come before its results.
    [[nodiscard]] int fd() const { return fd_.get(); }

    /// What has come to `fd` since the last call.
    std::string take_output();

    /// Call it once the run is whole.
    void discard() const;

private:
    void read(const fs::path& file);

    std::string run_;
    fs::path file_;
    Fd fd_;
    std::size_t taken_ = 0;
    /// By a hash of the engine, its programs and the run's files.
    std::map<std::string, std::vector<Launch>> known_;
};

} // namespace stackrig
