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

HostAnswers ask_each(const Strings& hosts, const std::function<Results(SshHost&)>& ask) {
    HostAnswers all;
    for (const std::string& name : hosts) {
        progress("on " + name);
        try {
            SshHost host(name);
            all.answers.push_back(named_for(name, ask(host)));
        } catch (const InputError&) {
            throw;
        } catch (const Error& error) {
            all.undo_failed = all.undo_failed || dynamic_cast<const UndoError*>(&error) != nullptr;
            all.failures.emplace_back(error.what());
        }
    }
    clear_progress();
    return all;
}

} // namespace

HostAnswers measure_on_hosts(const Invocation& invocation, const Plan& plan, const Strings& hosts) {
    std::vector<Checkpoint> checkpoints;
    HostAnswers all = ask_each(hosts, [&](SshHost& host) {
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
    return ask_each(hosts, [&](SshHost& host) { return run_remotely(host, invocation, plan); });
}

Results tighten_on_host(const Invocation& invocation, const Plan& plan, const std::string& host,
                        const fs::path& out) {
    SshHost remote(host);
    return named_for(host, tighten_remotely(remote, invocation, plan, out));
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
