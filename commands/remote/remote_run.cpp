#include "commands/remote/remote_run.hpp"

#include "engines/engine_commands.hpp"
#include "host/error.hpp"
#include "host/progress.hpp"
#include "matrices/checkpoint.hpp"
#include "results/json.hpp"

#include <list>
#include <span>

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

Finished ask(Remote& remote, const Invocation& invocation, const Plan& plan, Checkpoint* checkpoint,
             const Remote::Meanwhile& meanwhile) {
    remote.carry_in(files_in_commands(remote, plan), Remote::Existing::keep);
    remote.carry_in(plan.files, Remote::Existing::replace);
    Request request = plan.request;
    request.delegated = true;
    request.is_throwaway = remote.is_throwaway();
    if (checkpoint != nullptr && request.resume && !checkpoint->file().empty()) {
        remote.carry_in({checkpoint->file()}, Remote::Existing::replace);
        request.checkpoint = fs::absolute(checkpoint->file());
    }
    Strings words{remote.program(), word_for(invocation.subcommand)};
    append(words, invocation.passed(request, remote));
    Strings secrets = plan.variables;
    for (const EnginePlan& each : plan.engines) {
        append(secrets, Secrets(each.engine).given());
    }
    if (checkpoint == nullptr) {
        return remote.run(words, secrets);
    }
    const Exit exit = remote.run_into(checkpoint->fd(), words, secrets, meanwhile);
    return {.exit = exit, .out = checkpoint->take_output(), .err = {}};
}

MeasureResult results_in(const Finished& finished, const Remote& remote) {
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

/// What one machine of a site is to measure. A run keeps its launches in the checkpoint as they
/// end.
struct Part {
    Plan plan;
    Checkpoint* checkpoint = nullptr;
    MeasureResult measured = {};
};

/// The rig has one thread, so each machine is started from where the one before it waits.
void measure_at_once(std::span<Part> parts, const Site& site, const Invocation& invocation,
                     const fs::path& out) {
    if (parts.empty()) {
        return;
    }
    auto& [plan, checkpoint, measured] = parts.front();
    const std::unique_ptr<Remote> remote = site.connect(plan);
    const auto the_rest = [&] { measure_at_once(parts.subspan(1), site, invocation, out); };
    measured = results_in(ask(*remote, invocation, plan, checkpoint, the_rest), *remote);
    site.sign(measured.results.hosts.at(0));
    for (Cell& cell : measured.results.cells) {
        cell.host = measured.results.hosts[0].name;
    }
    for (Fallback& fallback : measured.results.fallbacks) {
        fallback.host = measured.results.hosts[0].name;
    }
    try {
        if (!out.empty()) {
            remote->carry_out(out);
        }
    } catch (const std::runtime_error&) {
        measured.failures.push_back(std::current_exception());
    }
}

MeasureResult ask_site(const Site& site, const Invocation& invocation, const Plan& plan,
                       std::list<Checkpoint>& checkpoints, const fs::path& out) {
    const bool is_run = invocation.subcommand == Measurement::run;
    std::vector<Part> parts;
    for (const Plan& each : is_run ? site.parts_of(plan) : std::vector{plan}) {
        const std::string place = site.identity() + std::to_string(parts.size());
        parts.push_back({each, is_run ? &checkpoints.emplace_back(plan, place) : nullptr});
    }
    announce_resuming(plan, std::ranges::any_of(parts, [](const Part& each) {
                          return each.checkpoint != nullptr && each.checkpoint->has_launches();
                      }));
    const std::size_t most = plan.request.jobs == 1 ? 1 : site.machines_at_once();
    for (std::size_t done = 0; done < parts.size(); done += most) {
        measure_at_once(std::span(parts).subspan(done, std::min(most, parts.size() - done)), site,
                        invocation, out);
    }
    MeasureResult all;
    for (const Part& part : parts) {
        join_results(all.results, part.measured.results);
        append(all.failures, part.measured.failures);
    }
    if (is_run) {
        put_in_order(all.results, engine_names(plan));
    }
    return all;
}

} // namespace

HostAnswers ask_sites(const Sites& sites, const Invocation& invocation, const Plan& plan,
                      const fs::path& out) {
    HostAnswers all;
    std::list<Checkpoint> checkpoints;
    bool answered = false;
    for (const std::unique_ptr<Site>& site : sites) {
        progress("on " + site->name());
        MeasureResult measured;
        try {
            measured = ask_site(*site, invocation, plan, checkpoints, out);
            answered = true;
        } catch (const Error& error) {
            // An undo that failed after Ctrl-C must still be reported, with no further host begun.
            if (caught_signal()) {
                throw;
            }
            measured.results.hosts.emplace_back().name = site->name();
            measured.results.hosts[0].command = invocation.subcommand;
            add_unmeasured(measured.results, plan, error.what());
            measured.failures = {std::current_exception()};
        }
        for (HostRecord& host : measured.results.hosts) {
            host.arguments = with(site->flags(), plan.arguments);
        }
        all.answers.push_back(std::move(measured.results));
        append(all.failures, measured.failures);
    }
    clear_progress();
    if (all.failures.empty()) {
        std::ranges::for_each(checkpoints, &Checkpoint::discard);
    }
    all.answers.resize(answered ? all.answers.size() : 0);
    return all;
}

std::string dry_run_on(const Site& site, const Invocation& invocation, const Plan& plan) {
    const std::unique_ptr<Remote> remote = site.connect(plan);
    const Finished finished = ask(*remote, invocation, plan, nullptr, {});
    const auto text = framed_text(finished.out, Frame::Kind::dry_run);
    if (!text) {
        throw Error("the dry run failed on " + remote->name() + ": " + finished.complaint());
    }
    return printable(remote->as_here(*text));
}

} // namespace stackrig
