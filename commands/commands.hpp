#pragma once

#include "matrices/request.hpp"

namespace stackrig {

/// Scripts rely on these. Where several apply, the precedence is 4, 2, 1, 3.
enum class ExitCode {
    measured = 0,
    expectation_failed = 1,
    bad_input = 2,
    could_not_measure = 3,
    undo_failed = 4,
};

struct RunOptions {
    Request request;
    std::string matrix = "default";
    /// All of them make up the request's one workload.
    Strings workloads;
    std::string json;
    /// Results to hold the run against, and whether the run then takes their place.
    std::string expect;
    bool update = false;
    bool lab = false;
    Strings hosts;
    bool dry_run = false;
    /// Whether a rig on another host asked for this. That one ends `tighten`'s report, since it
    /// alone knows what to call this host.
    bool delegated = false;
};

struct ReportOptions {
    std::string results;
    /// The files to write. With none, Markdown is printed.
    std::string markdown;
    std::string junit;
    std::string html;
};

struct InitOptions {
    std::string unit;
    Strings command;
    std::string file = "-";
};

struct ShellOptions {
    bool selinux = false;
    Strings files;
    Strings command;
};

ExitCode run_command(RunOptions options);
ExitCode check_command(RunOptions options);
ExitCode tighten_command(RunOptions options, const std::string& folder, int sandboxes);
ExitCode explain_command(const std::string& file, const std::string& engine,
                         const std::string& layer);
ExitCode report_command(const ReportOptions& options);
ExitCode merge_command(const Strings& files, const std::string& json);
ExitCode diff_command(const std::string& before, const std::string& after);
ExitCode inspect_command(int pid, const std::string& json);
ExitCode init_command(const InitOptions& options);
ExitCode doctor_command();
ExitCode list_command();
ExitCode restore_command();

/// Returns the status of the guest's command.
int lab_shell_command(const ShellOptions& options);
ExitCode lab_status_command();
ExitCode lab_clean_command();

} // namespace stackrig
