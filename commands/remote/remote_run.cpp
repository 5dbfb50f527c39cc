#include "commands/remote/remote_run.hpp"

#include "engines/secrets.hpp"
#include "host/error.hpp"
#include "matrices/frame.hpp"
#include "results/json.hpp"

namespace stackrig {
namespace {

/// The words of commands that name files. The other host's own programs win over these.
std::vector<fs::path> files_in_commands(const Remote& remote, const Plan& plan) {
    Strings words = plan.request.command;
    for (const EnginePlan& each : plan.engines) {
        if (each.engine.shape == Engine::Shape::service) {
            append(words, split(plan.request.workload));
        }
        for (const Step& step : each.engine.steps()) {
            append(words, words_of(step));
        }
    }
    std::vector<fs::path> files;
    for (const std::string& word : words) {
        std::error_code ignored;
        const std::string path = fs::absolute(word, ignored);
        // A command's words are not rewritten, so a file is of use only where they find it.
        if (remote.there(word) == word && fs::is_regular_file(path, ignored) &&
            !path.starts_with("/proc/") && !path.starts_with("/sys/")) {
            files.emplace_back(path);
        }
    }
    return files;
}

Finished ask(Remote& remote, const Invocation& invocation, const Plan& plan,
             Checkpoint* checkpoint) {
    remote.carry_in(files_in_commands(remote, plan), Remote::Existing::keep);
    remote.carry_in(plan.files, Remote::Existing::replace);
    Request request = plan.request;
    request.delegated = true;
    if (checkpoint != nullptr && request.resume && !checkpoint->file().empty()) {
        remote.carry_in({checkpoint->file()}, Remote::Existing::replace);
        request.checkpoint = fs::absolute(checkpoint->file());
    }
    Strings words{remote.program(), word_for(invocation.subcommand)};
    append(words, invocation.passed(request, remote));
    Strings secrets;
    for (const EnginePlan& each : plan.engines) {
        append(secrets, Secrets(each.engine).given());
    }
    if (checkpoint == nullptr) {
        return remote.run(words, secrets);
    }
    const Exit exit = remote.run_into(checkpoint->fd(), words, secrets);
    return {.exit = exit, .out = checkpoint->take_output(), .err = {}};
}

} // namespace

MeasureResult run_remotely(Remote& remote, const Invocation& invocation, const Plan& plan,
                           Checkpoint* checkpoint) {
    const Finished finished = ask(remote, invocation, plan, checkpoint);
    const auto text = framed_text(finished.out, Frame::Kind::results);
    if (!text) {
        const std::string message =
            "stackrig gave no results on " + remote.name() + ": " + finished.exit.value().text();
        if (finished.exit->code == 2) {
            throw InputError(message);
        }
        if (finished.exit->code == 4) {
            throw UndoError(message + "; run `stackrig restore` there");
        }
        throw Error(message);
    }
    MeasureResult measured{
        parse_results(remote.as_here(*text), "the results from " + remote.name())};
    if (const auto why = framed_text(finished.out, Frame::Kind::undo_failure)) {
        measured.failures.push_back(
            std::make_exception_ptr(UndoError("on " + remote.name() + ": " + *why)));
    }
    return measured;
}

MeasureResult tighten_remotely(Remote& remote, const Invocation& invocation, const Plan& plan,
                               const fs::path& out) {
    MeasureResult measured = run_remotely(remote, invocation, plan);
    try {
        remote.carry_out(out);
    } catch (const std::runtime_error&) {
        measured.failures.push_back(std::current_exception());
    }
    return measured;
}

std::string dry_run_remotely(Remote& remote, const Invocation& invocation, const Plan& plan) {
    const Finished finished = ask(remote, invocation, plan, nullptr);
    const auto text = framed_text(finished.out, Frame::Kind::dry_run);
    if (!text) {
        throw Error("the dry run failed on " + remote.name() + ": " + finished.complaint());
    }
    return printable(remote.as_here(*text));
}

} // namespace stackrig
