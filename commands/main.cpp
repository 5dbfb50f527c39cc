#include "commands/subcommand.hpp"
#include "host/error.hpp"
#include "host/progress.hpp"
#include "host/text.hpp"
#include "host/wait.hpp"

#include <CLI/CLI.hpp>
#include <csignal>
#include <fcntl.h>
#include <unistd.h>

namespace stackrig {
namespace {

void add_flag(CLI::App& app, const Flag& flag) {
    const bool positional = !flag.name.starts_with('-');
    CLI::Option* option = std::visit(
        Overloaded{
            [&](bool* value) { return app.add_flag(flag.name, *value, flag.help); },
            [&](Strings* list) {
                return app.add_option(flag.name, *list, flag.help)->allow_extra_args(positional);
            },
            [&](auto* value) { return app.add_option(flag.name, *value, flag.help); }},
        flag.target);
    option->required(flag.required);
    if (!flag.value_name.empty()) {
        option->type_name(flag.value_name);
    }
    if (flag.help.empty()) {
        option->group("");
    }
    if (flag.range) {
        const auto [least, most] = *flag.range;
        const CLI::Range range = std::holds_alternative<int*>(flag.target)
                                     ? CLI::Range(static_cast<int>(least), static_cast<int>(most))
                                     : CLI::Range(least, most);
        option->check(range.description(""));
    }
    if (flag.path == Path::local) {
        // An unset variable in a script must not turn a gate or a report off.
        option->check([](const std::string& value) {
            return std::string(value.empty() ? "it is empty; name a file" : "");
        });
    }
    if (!flag.needs.empty()) {
        option->needs(flag.needs);
    }
    if (!flag.excludes.empty()) {
        option->excludes(flag.excludes);
    }
}

void add_subcommands(CLI::App& parent, const std::vector<Subcommand>& subcommands,
                     const Subcommand*& chosen) {
    parent.require_subcommand(1);
    for (const Subcommand& subcommand : subcommands) {
        CLI::App& app = *parent.add_subcommand(subcommand.name, subcommand.help);
        for (const Flag& flag : subcommand.flags) {
            if (flag.name != command_flag) {
                add_flag(app, flag);
            }
        }
        if (subcommand.action) {
            app.callback([&chosen, &subcommand] { chosen = &subcommand; });
        } else {
            add_subcommands(app, subcommand.subcommands, chosen);
        }
    }
}

ExitCode dispatch(Strings words) {
    // What follows -- is the user's own command, and no flag of ours.
    const auto dashes = std::ranges::find(words, command_flag);
    const Strings command(dashes + (dashes == words.end() ? 0 : 1), words.end());
    if (dashes != words.end() && command.empty()) {
        throw InputError("no command follows --; give one, or leave -- out");
    }
    words.erase(dashes, words.end());

    CLI::App app("Does a hardening layer reach a sandbox engine, and does the engine still work?",
                 "stackrig");
    app.set_version_flag("--version", "stackrig " STACKRIG_VERSION);
    const std::vector<Subcommand> subcommands = all_subcommands();
    const Subcommand* chosen = nullptr;
    add_subcommands(app, subcommands, chosen);
    try {
        std::ranges::reverse(words);
        app.parse(words);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? ExitCode::measured : ExitCode::bad_input;
    }
    if (!command.empty()) {
        const auto flag = std::ranges::find(chosen->flags, command_flag, &Flag::name);
        if (flag == chosen->flags.end()) {
            throw InputError("`" + chosen->name + "` takes no command; leave -- out");
        }
        *std::get<Strings*>(flag->target) = command;
    }
    if (chosen->only_reads) {
        throw_if_interrupted();
        for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
            std::signal(signal, SIG_DFL);
        }
    }
    return chosen->action();
}

/// A file that the rig opens would take a closed stream's number, and be printed into. Writes to
/// what takes its place still fail.
void occupy_closed_streams() {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (fcntl(stream, F_GETFD) < 0) {
            open("/dev/null", O_RDONLY);
        }
    }
}

int interrupted_by(int signal) {
    announce("stackrig: interrupted; nothing is left behind");
    return 128 + signal;
}

} // namespace
} // namespace stackrig

int main(int argc, char** argv) {
    using namespace stackrig;
    occupy_closed_streams();
    catch_stop_signals();
    ExitCode code = ExitCode::could_not_measure;
    try {
        code = dispatch({argv + 1, argv + argc});
    } catch (const Interrupted& stop) {
        return interrupted_by(stop.signal);
    } catch (const UndoError&) {
        code = report_failures({std::current_exception()});
    } catch (const std::exception&) {
        code = caught_signal() ? code : report_failures({std::current_exception()});
    }
    // What fails after a signal has most likely failed because of it.
    if (const auto signal = caught_signal(); signal && code == ExitCode::could_not_measure) {
        return interrupted_by(*signal);
    }
    return static_cast<int>(code);
}
