#include "commands/remote/on_hosts.hpp"

#include "lab/ssh_host.hpp"

namespace stackrig {
namespace {

MeasureResult named_for(const std::string& host, MeasureResult measured) {
    rename_hosts(measured.results, [&](const std::string&) { return host; });
    return measured;
}

HostAnswers ask_hosts(const Invocation& invocation, const Plan& plan, const Strings& hosts,
                      const std::function<MeasureResult(SshHost&)>& ask) {
    std::vector<HostQuestion> questions;
    for (const std::string& name : hosts) {
        questions.push_back({name, {"--host=" + name}, [&] {
                                 SshHost host(name);
                                 return named_for(name, ask(host));
                             }});
    }
    return ask_each(invocation, plan, questions);
}

} // namespace

HostAnswers measure_on_hosts(const Invocation& invocation, const Plan& plan, const Strings& hosts) {
    std::vector<Checkpoint> checkpoints;
    HostAnswers all = ask_hosts(invocation, plan, hosts, [&](SshHost& host) {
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
    return ask_hosts(invocation, plan, hosts,
                     [&](SshHost& host) { return run_remotely(host, invocation, plan); });
}

MeasureResult tighten_on_host(const Invocation& invocation, const Plan& plan,
                              const std::string& host, const fs::path& out) {
    SshHost remote(host);
    MeasureResult measured = named_for(host, tighten_remotely(remote, invocation, plan, out));
    record_flags(measured.results, {"--host=" + host});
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
