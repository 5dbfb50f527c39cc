#include "trials/exposure/beyond_stand_in.hpp"

#include "engines/engine.hpp"
#include "host/child.hpp"
#include "host/files.hpp"
#include "host/mounts.hpp"
#include "host/systemd.hpp"
#include "trials/read_back.hpp"

#include <cerrno>
#include <netinet/in.h>
#include <sys/socket.h>

namespace stackrig {
namespace {

/// Another drop-in may have turned the setting off again, and a + exempts a command from it.
bool unit_passes_it_on(const Route& route) {
    if (route.wraps_launch()) {
        return true;
    }
    const UnitProperties properties = UnitProperties::of(route.unit);
    return properties["MemoryDenyWriteExecute"] == "yes" &&
           !contains(properties["ExecStartEx"], "privileged");
}

Observations probe_memory_under(const SettingsRule& rule, Rig& rig) {
    const Placement placement{{"canary", rule}, launch_route(), Runner::systemd};
    const fs::path root = rig.folder() / rig.new_id();
    fs::create_directories(root / "bin");
    const Engine canary = command_engine(
        {install_probe(root), "setting:write_execute_memory", "function:executable_memory"});
    const Attempt attempt =
        run_sandbox(rig, {{.stack = {placement}, .launcher = Runner::systemd}, canary, ""});
    remove_tree(root);
    return parse_observations(attempt.output, {});
}

/// The errno, or 0.
int bind_any_port(const std::string& kind) {
    const bool is_v4 = kind.starts_with("ipv4");
    const Fd file(socket(is_v4 ? AF_INET : AF_INET6,
                         (kind.ends_with("tcp") ? SOCK_STREAM : SOCK_DGRAM) | SOCK_CLOEXEC, 0));
    sockaddr_storage address{};
    address.ss_family = is_v4 ? AF_INET : AF_INET6;
    return file && bind(file.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) ==
                       0
               ? 0
               : errno;
}

} // namespace

void correct_for_write_execute(Observations& copied, Rig& rig, const LaunchRequest& request,
                               const Attempt& attempt) {
    for (Placement placement : request.stack) {
        auto* rule = std::get_if<SettingsRule>(&placement.policy.rule);
        if (rule == nullptr ||
            observation_of(copied, "write_execute_memory").answer != Answer::open) {
            continue;
        }
        std::erase_if(rule->settings, [](const OtherSetting& each) {
            return each.key != "MemoryDenyWriteExecute" ||
                   each.kind != OtherSetting::Kind::confines;
        });
        if (rule->settings.empty()) {
            continue;
        }
        const UnitReach reach = reach_of(placement.route, attempt);
        const auto descends =
            reach.known && attempt.saw_engine() ? std::optional(reach.descends) : std::nullopt;
        if (descends == false) {
            continue;
        }
        const Observations real = descends && unit_passes_it_on(placement.route)
                                      ? probe_memory_under(*rule, rig)
                                      : Observations{};
        for (const char* name : {"write_execute_memory", "executable_memory"}) {
            copied[name] = observation_of(real, name);
        }
    }
}

Observations probe_binds(const std::string& cgroup) {
    const auto from_inside = [&] {
        std::string errors;
        if (write_setting("/sys/fs/cgroup" + cgroup + "/cgroup.procs", "0")) {
            for (const std::string& kind : socket_kinds) {
                errors += std::to_string(bind_any_port(kind)) + " ";
            }
        }
        return errors;
    };
    const Strings errors = split(answer_from_child(from_inside, Seconds{20}));
    Observations seen;
    for (std::size_t i = 0; errors.size() == socket_kinds.size() && i < errors.size(); ++i) {
        const auto error = parse_number<int>(errors[i]);
        Observation& observation = seen["bind:" + socket_kinds[i]];
        if (error == 0) {
            observation.answer = Answer::open;
        } else if (error == EPERM || error == EAFNOSUPPORT) {
            observation.answer = error == EPERM ? Answer::closed : Answer::absent;
        }
    }
    return seen;
}

} // namespace stackrig
