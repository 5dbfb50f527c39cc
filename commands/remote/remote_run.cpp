#include "commands/remote/remote_run.hpp"

#include "engines/secrets.hpp"
#include "host/error.hpp"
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

Request as_there(const Remote& remote, Request request) {
    for (Strings* paths : {&request.engines, &request.policies}) {
        for (std::string& path : *paths) {
            path = remote.there(path);
        }
    }
    for (std::string& binary : request.binaries) {
        const auto path = binary.find('=') + 1;
        binary = binary.substr(0, path) + remote.there(binary.substr(path));
    }
    request.rootfs = remote.there(request.rootfs);
    request.image = remote.there(request.image);
    return request;
}

Finished ask(Remote& remote, Strings words, const Plan& plan, Checkpoint* checkpoint) {
    remote.carry_in(files_in_commands(remote, plan), Remote::Existing::keep);
    remote.carry_in(plan.files, Remote::Existing::replace);
    words.insert(words.begin(), remote.program());
    if (checkpoint != nullptr && plan.request.resume && !checkpoint->file().empty()) {
        remote.carry_in({checkpoint->file()}, Remote::Existing::replace);
        words.push_back("--notes=" + remote.there(fs::absolute(checkpoint->file())));
    } else if (checkpoint != nullptr) {
        words.emplace_back("--notes=/dev/null");
    }
    append(words, arguments_for(as_there(remote, plan.request)));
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

Results run_remotely(Remote& remote, const Strings& words, const Plan& plan,
                     Checkpoint* checkpoint) {
    Strings asked = words;
    asked.emplace_back("--json=-");
    const Finished finished = ask(remote, asked, plan, checkpoint);
    // Notes are one line each, so only the results have a brace that ends a line.
    const auto start = finished.out.find("{\n");
    if (start == std::string::npos) {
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
    return parse_results(remote.as_here(finished.out.substr(start)),
                         "the results from " + remote.name());
}

Results tighten_remotely(Remote& remote, const Plan& plan, const fs::path& folder, int sandboxes) {
    Results results = run_remotely(remote,
                                   {"tighten", "--delegated", "--out=" + remote.there(folder),
                                    "--sandboxes=" + std::to_string(sandboxes)},
                                   plan);
    remote.carry_out(folder);
    return results;
}

std::string dry_run_remotely(Remote& remote, const Plan& plan) {
    const Finished finished = ask(remote, {"run", "--dry-run"}, plan, nullptr);
    if (!finished.ok()) {
        throw Error("the dry run failed on " + remote.name() + ": " + finished.complaint());
    }
    return printable(remote.as_here(finished.out));
}

} // namespace stackrig
