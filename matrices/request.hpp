#pragma once

#include "engines/engine.hpp"
#include "host/text.hpp"
#include "policies/policy_file.hpp"
#include "trials/rig.hpp"

namespace stackrig {

/// What to measure, in the user's words: the command line's, with a matrix file's where that is
/// silent.
struct Request {
    Strings engines;
    Strings units;
    Strings command;
    Strings layers;
    Strings policies;
    Strings runners;
    Strings routes;
    Strings binaries;
    Strings engine_arguments;
    std::string user;
    std::string container;
    std::string process;
    std::string workload;
    std::string expect_output;
    /// One of the study's workloads, in the place of `workload`.
    std::string load;
    int count = 100;
    std::string rootfs;
    Strings images;
    /// Whether the application of a container's file is not to be run.
    bool fields_only = false;
    Drafts drafts;
    /// In seconds; 0 leaves it to the rig.
    double timeout = 0;
    /// 0 leaves it to the rig.
    int jobs = 0;
    int repeat = 1;
    int concurrent = 1;
    bool allow_restart = false;
    bool allow_weaker = false;
    Strings accepted;
    bool strict = false;
    bool fewer_restarts = false;
    /// Whether each engine is also tried with all that works on it at once, and probed.
    bool stacks = false;
    bool resume = false;
    /// Whether a rig on another host asked for this, and so reads frames from the output.
    bool delegated = false;
    /// Whether that rig will throw this machine away.
    bool is_throwaway = false;
    /// That rig's checkpoint, to resume from.
    std::string checkpoint;
    /// Whether it has only some of the engines that its routes were chosen for.
    bool is_part = false;
    /// In seconds, for each break. Less than 0 leaves it to the rig.
    double cause_time = -1;
};

/// Throws InputError unless each of `given` is valid. `flag` is for the message, without its
/// dashes.
void require_names(const char* flag, const Strings& given, const Strings& valid);

/// What the request asks of every launch. Throws InputError if its flags contradict each other.
TrialOptions options_from(const Request& request);

/// Launches the engines as the user deploys them: with --user, --engine-arg and the runtime that a
/// container's file names. Throws InputError if one cannot take those, or --concurrent.
void apply_deployment_flags(std::vector<Engine>& engines, const Request& request,
                            const PolicyFile& policies);

} // namespace stackrig
