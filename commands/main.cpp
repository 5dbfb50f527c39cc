#include "commands/commands.hpp"
#include "host/error.hpp"
#include "host/progress.hpp"
#include "host/wait.hpp"

#include <CLI/CLI.hpp>

namespace stackrig {
namespace {

void add_run_flags(CLI::App& app, RunOptions& options) {
    Request& request = options.request;
    const auto list = [&](const char* flag, Strings& values, const char* type, const char* help) {
        app.add_option(flag, values, help)->type_name(type)->allow_extra_args(false);
    };
    const auto one = [&](const char* flag, auto& value, const char* type, const char* help) {
        return app.add_option(flag, value, help)->type_name(type);
    };
    list("--engine", request.engines, "NAME|FILE", "An engine to measure; `list` names them");
    list("--unit", request.units, "NAME", "An installed service to measure");
    list("--layer", request.layers, "NAME", "Try this layer alone");
    list("--policy", request.policies, "NAME|FILE",
         "Ours, or a unit, seccomp profile, daemon.json or LSM policy");
    list("--runner", request.runners, "NAME", "option, direct, systemd or daemon");
    list("--route", request.routes, "[LAYER=]NAME", "Try this route alone");
    list("--workload", options.workloads, "COMMAND", "What the sandbox runs, or a health check");
    list("--binary", request.binaries, "[NAME=]PATH",
         "A program or file for an engine, or a folder");
    one("--load", request.load, "light|heavy", "One of the study's workloads");
    one("--count", request.count, "N", "Rounds of that workload; 100")
        ->check(CLI::Range(1, 1000000).description(""));
    one("--expect-output", request.expect_output, "TEXT", "What the workload must print");
    one("--process", request.process, "NAME", "With --unit: the children that are the engine");
    one("--rootfs", request.rootfs, "DIR", "The sandbox's root, in place of busybox");
    one("--image", request.image, "NAME|TAR", "The image, for engines that run one");
    one("--timeout", request.timeout, "SECONDS", "The limit for one launch")
        ->check(CLI::Range(0.001, 86400.0).description(""));
    one("--jobs", request.jobs, "N", "Trials to run at once")
        ->check(CLI::Range(1, 256).description(""));
    one("--repeat", request.repeat, "N", "Times that each trial must pass")
        ->check(CLI::Range(1, 100000).description(""));
    one("--json", options.json, "FILE", "Write the evidence; - is the standard output");
    app.add_flag("--allow-restart", request.allow_restart, "Allow edits and restarts on this host");
    one("--cause-time", request.cause_time, "SECONDS", "How long to look for each cause; 15")
        ->check(CLI::Range(0.0, 86400.0).description(""));
    app.add_flag("--lab", options.lab, "Measure in a throwaway VM");
    list("--host", options.hosts, "USER@HOST", "Measure on another machine, through ssh");
    app.get_option("--host")->excludes("--lab");
}

int dispatch(Strings words) {
    // What follows -- is the user's own command, and no flag of ours.
    const auto dashes = std::ranges::find(words, "--");
    const Strings command(dashes + (dashes == words.end() ? 0 : 1), words.end());
    if (dashes != words.end() && command.empty()) {
        throw InputError("no command follows --; give one, or leave -- out");
    }
    words.erase(dashes, words.end());

    CLI::App app("Does a hardening layer reach a sandbox engine, and does the engine still work?",
                 "stackrig");
    app.set_version_flag("--version", "stackrig " STACKRIG_VERSION);
    app.require_subcommand(1);
    std::function<int()> chosen;
    const auto add = [&](CLI::App& parent, const char* name, const char* help, auto action,
                         bool takes_command = false) {
        return parent.add_subcommand(name, help)->callback([&, name, action, takes_command] {
            if (!takes_command && !command.empty()) {
                throw InputError(std::string("`") + name + "` takes no command; leave -- out");
            }
            chosen = [action] { return static_cast<int>(action()); };
        });
    };

    RunOptions run;
    run.request.command = command;
    CLI::App* sub = add(
        app, "run", "Try each layer on engines, or on -- COMMAND", [&] { return run_command(run); },
        true);
    sub->add_option("MATRIX", run.matrix, "A shipped matrix, or a file");
    add_run_flags(*sub, run);
    sub->add_flag("--fewer-restarts", run.request.fewer_restarts,
                  "Skip a cell's host-wide routes once another works");
    CLI::Option* expect =
        sub->add_option("--expect", run.expect, "Exit 1 on any change for the worse from these")
            ->type_name("RESULTS");
    sub->add_flag("--update", run.update, "Accept the new state into that file")->needs(expect);
    sub->add_flag("--resume", run.request.resume, "Go on from where the same command was cut off");
    sub->add_option("--notes", run.request.notes)->group("");
    sub->add_flag("--part", run.request.is_part)->group("");
    sub->add_flag("--dry-run", run.dry_run, "Print each edit, restart and command; change nothing");

    sub = add(
        app, "check", "Try a policy's layers all together on one engine",
        [&] { return check_command(run); }, true);
    add_run_flags(*sub, run);
    sub->get_option("--policy")->required();

    std::string folder;
    int sandboxes = 1;
    sub = add(
        app, "tighten", "Find the tightest stack that works, and write it out",
        [&] { return tighten_command(run, folder, sandboxes); }, true);
    sub->add_option("--out", folder, "A new folder for the files")->type_name("DIR")->required();
    sub->add_option("--sandboxes", sandboxes, "How many share a pids limit")
        ->type_name("N")
        ->check(CLI::Range(1, 100000).description(""));
    sub->add_flag("--delegated", run.delegated)->group("");
    add_run_flags(*sub, run);

    std::array<std::string, 3> cell;
    sub = add(app, "explain", "Show the evidence for one cell",
              [&] { return explain_command(cell[0], cell[1], cell[2]); });
    sub->add_option("RESULTS", cell[0], "A file that --json wrote")->required();
    sub->add_option("ENGINE", cell[1], "The cell's engine")->required();
    sub->add_option("LAYER", cell[2], "The cell's layer")->required();

    ReportOptions report;
    sub = add(app, "report", "Turn a results file into Markdown, JUnit XML or HTML",
              [&] { return report_command(report); });
    sub->add_option("RESULTS", report.results, "A file that --json wrote")->required();
    sub->add_option("--markdown", report.markdown, "Write Markdown; the default is to print it")
        ->type_name("FILE");
    sub->add_option("--junit", report.junit, "Write JUnit XML")->type_name("FILE");
    sub->add_option("--html", report.html, "Write one self-contained page")->type_name("FILE");

    InitOptions init{.unit = {}, .command = command};
    sub = add(
        app, "init", "Write an engine file for a unit, or for -- COMMAND",
        [&] { return init_command(init); }, true);
    sub->add_option("--unit", init.unit, "An installed service")->type_name("NAME");
    sub->add_option("--out", init.file, "A new file; the default is to print it")
        ->type_name("FILE");

    std::array<std::string, 2> pair;
    sub = add(app, "diff", "Show what changed between two results files",
              [&] { return diff_command(pair[0], pair[1]); });
    sub->add_option("BEFORE", pair[0], "A file that --json wrote")->required();
    sub->add_option("AFTER", pair[1], "Another")->required();

    Strings files;
    sub = add(app, "merge", "Join results files, keeping cells that disagree apart",
              [&] { return merge_command(files, run.json); });
    sub->add_option("RESULTS", files, "Files that --json wrote")->required();
    sub->add_option("--json", run.json, "Write them as one")->type_name("FILE");

    int pid = 0;
    sub = add(app, "inspect", "Read the layers from every thread of a process",
              [&] { return inspect_command(pid, run.json); });
    sub->add_option("PID", pid, "The process")->required();
    sub->add_option("--json", run.json, "Write the cells")->type_name("FILE");

    add(app, "doctor", "Say what this host can measure, and how to get the rest", doctor_command);
    add(app, "list", "List the shipped engines, policies and matrices", list_command);
    add(app, "restore", "Put the host back after a crash or a reboot", restore_command);

    CLI::App& lab =
        *app.add_subcommand("lab", "Look after the throwaway VM")->require_subcommand(1);
    ShellOptions shell{.selinux = false, .files = {}, .command = command};
    sub = add(
        lab, "shell", "Open a shell in the lab, or run -- COMMAND there",
        [&] { return lab_shell_command(shell); }, true);
    sub->add_flag("--selinux", shell.selinux, "Use the SELinux boot, not the AppArmor one");
    sub->add_option("--file", shell.files, "Carry this in")
        ->type_name("PATH")
        ->allow_extra_args(false);
    add(lab, "status", "Say what is cached", lab_status_command);
    add(lab, "clean", "Remove the images and snapshots", lab_clean_command);

    try {
        std::ranges::reverse(words);
        app.parse(words);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : static_cast<int>(ExitCode::bad_input);
    }
    return chosen();
}

int complain(const std::exception& error, ExitCode code) {
    announce(std::string("stackrig: ") + error.what());
    return static_cast<int>(code);
}

} // namespace
} // namespace stackrig

int main(int argc, char** argv) {
    using namespace stackrig;
    try {
        catch_stop_signals();
        return dispatch({argv + 1, argv + argc});
    } catch (const Interrupted& stop) {
        announce("stackrig: interrupted; nothing is left behind");
        return 128 + stop.signal;
    } catch (const UndoError& error) {
        return complain(error, ExitCode::undo_failed);
    } catch (const InputError& error) {
        return complain(error, ExitCode::bad_input);
    } catch (const std::exception& error) {
        return complain(error, ExitCode::could_not_measure);
    }
}
