#include "commands/remote/on_hosts.hpp"

#include "host/error.hpp"
#include "host/progress.hpp"
#include "lab/ssh_host.hpp"

namespace stackrig {
namespace {

Results named_for(const std::string& host, Results results) {
    for (HostRecord& record : results.hosts) {
        record.name = host;
        record.arguments.insert(record.arguments.begin(), "--host=" + host);
    }
    for (Cell& cell : results.cells) {
        cell.host = host;
    }
    return results;
}

HostAnswers ask_each(const Invocation& invocation, const Plan& plan, const Strings& hosts,
                     const std::function<MeasureResult(SshHost&)>& ask) {
    HostAnswers all;
    bool answered = false;
    for (const std::string& name : hosts) {
        progress("on " + name);
        MeasureResult measured;
        try {
            SshHost host(name);
            measured = ask(host);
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
            measured.failures = {std::current_exception()};
        }
        all.answers.push_back(named_for(name, std::move(measured.results)));
        append(all.failures, measured.failures);
    }
    clear_progress();
    if (!answered) {
        all.answers.clear();
    }
    return all;
}

} // namespace

HostAnswers measure_on_hosts(const Invocation& invocation, const Plan& plan, const Strings& hosts) {
    std::vector<Checkpoint> checkpoints;
    HostAnswers all = ask_each(invocation, plan, hosts, [&](SshHost& host) {
        return run_remotely(host, invocation, plan, &checkpoints.emplace_back(plan, host.name()));
    });
    for (const Checkpoint& checkpoint : checkpoints) {
        if (all.failures.empty()) {
            checkpoint.discard();
        }
    }
    return all;
}

HostAnswers check_on_hosts(const Invocation& invocation, const Plan& plan, const Strings& hosts) {
    return ask_each(invocation, plan, hosts,
                    [&](SshHost& host) { return run_remotely(host, invocation, plan); });
}

MeasureResult tighten_on_host(const Invocation& invocation, const Plan& plan,
                              const std::string& host, const fs::path& out) {
    SshHost remote(host);
    MeasureResult measured = tighten_remotely(remote, invocation, plan, out);
    measured.results = named_for(host, std::move(measured.results));
    return measured;
}

std::string describe_plan_on_hosts(const Invocation& invocation, const Plan& plan,
                                   const Strings& hosts) {
    std::string text;
    for (const std::string& name : hosts) {
        SshHost host(name);
        text += "On " + printable(name) + ":\n" + dry_run_remotely(host, invocation, plan);
    }
    return text;
}

} // namespace stackrig
