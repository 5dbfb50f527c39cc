#include "commands/remote/host_answers.hpp"

#include "host/error.hpp"
#include "host/progress.hpp"
#include "reports/reasons.hpp"

namespace stackrig {

HostAnswers one_answer(MeasureResult measured) {
    put_into_words(measured.results);
    return {.answers = {std::move(measured.results)}, .failures = std::move(measured.failures)};
}

HostAnswers ask_each(const Invocation& invocation, const Plan& plan,
                     const std::vector<HostQuestion>& questions) {
    HostAnswers all;
    bool answered = false;
    for (const HostQuestion& question : questions) {
        progress("on " + question.name);
        MeasureResult measured;
        try {
            measured = question.ask();
            answered = true;
        } catch (const Error& error) {
            // An undo that failed after Ctrl-C must still be reported, with no further host begun.
            if (caught_signal()) {
                throw;
            }
            HostRecord& record = measured.results.hosts.emplace_back();
            record.command = invocation.subcommand;
            record.arguments = plan.arguments;
            add_unmeasured(measured.results, plan, error.what());
            rename_hosts(measured.results, [&](const std::string&) { return question.name; });
            measured.failures = {std::current_exception()};
        }
        record_flags(measured.results, question.flags);
        put_into_words(measured.results);
        all.answers.push_back(std::move(measured.results));
        append(all.failures, measured.failures);
    }
    clear_progress();
    if (!answered) {
        all.answers.clear();
    }
    return all;
}

void rename_hosts(Results& results, const std::function<std::string(const std::string&)>& rename) {
    for (HostRecord& record : results.hosts) {
        record.name = rename(record.name);
    }
    for (Cell& cell : results.cells) {
        cell.host = rename(cell.host);
    }
}

void record_flags(Results& results, const Strings& flags) {
    for (HostRecord& record : results.hosts) {
        record.arguments.insert(record.arguments.begin(), flags.begin(), flags.end());
    }
}

} // namespace stackrig
