// Why a service did not start, from its exit status and its log.
#include "host/lsm.hpp"
#include "host/systemd.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

constexpr int exec_status = 203;

struct SetUpStep {
    const char* action;
    /// A property whose value names what was not found.
    const char* setting = nullptr;
};

/// By the exit statuses of systemd.exec(5).
const std::map<int, SetUpStep> set_up_steps{
    {Systemd::chdir_status, {"enter the working directory", "WorkingDirectory"}},
    {201, {"apply Nice="}},
    {202, {"arrange the file descriptors"}},
    {204, {"get the memory that it needs"}},
    {205, {"set the resource limits"}},
    {206, {"apply OOMScoreAdjust="}},
    {207, {"set the signal mask"}},
    {208, {"open standard input"}},
    {209, {"open standard output"}},
    {210, {"change the root directory", "RootDirectory"}},
    {211, {"set the I/O priority"}},
    {212, {"apply TimerSlackNSec="}},
    {213, {"apply SecureBits="}},
    {214, {"set the CPU scheduling policy"}},
    {215, {"apply CPUAffinity="}},
    {216, {"find or take on the groups", "Group"}},
    {217, {"find or become the user, or make the user namespace", "User"}},
    {218, {"set the capabilities"}},
    {219, {"set up the cgroup"}},
    {220, {"start a session"}},
    {221, {"get the start confirmed"}},
    {222, {"open standard error"}},
    {224, {"open the PAM session", "PAMName"}},
    {225, {"set up the network namespace", "NetworkNamespacePath"}},
    {226, {"set up the mount, UTS or IPC namespace"}},
    {227, {"set no_new_privs"}},
    {228, {"load the filter"}},
    {229, {"set the SELinux context", "SELinuxContext"}},
    {230, {"apply Personality=", "Personality"}},
    {231, {"set the AppArmor profile", "AppArmorProfile"}},
    {232, {"apply RestrictAddressFamilies="}},
    {233, {"make the runtime directory"}},
    {235, {"change a socket's owner"}},
    {236, {"set the SMACK label"}},
    {237, {"set up the keyring"}},
    {238, {"make the state directory"}},
    {239, {"make the cache directory"}},
    {240, {"make the logs directory"}},
    {241, {"make the configuration directory"}},
    {242, {"set the NUMA policy"}},
    {243, {"load the credentials"}},
    {244, {"apply the BPF restrictions"}},
    {245, {"set up memory merging"}},
    {246, {"apply MemoryTHP="}}};

std::string logged(const Strings& matches) {
    return last_words(logged_messages(matches, 2));
}

} // namespace

std::string Systemd::last_log_lines(const std::string& unit) {
    const std::string own = "_SYSTEMD_UNIT=" + unit;
    std::string of_main = logged({own, "_PID=" + property(unit, "Service", "ExecMainPID")});
    if (!of_main.empty()) {
        return of_main;
    }
    // What failed may have come before the main process, as ExecStartPre= does.
    const std::string start = join(get(unit, "Unit", "InvocationID"), "");
    const std::string of_any = logged({own, "_SYSTEMD_INVOCATION_ID=" + start});
    return of_any.empty() ? "it logged nothing" : of_any;
}

/// It logs under the unit's name, and often dies before the journal has looked up its cgroup.
std::string Systemd::executors_words(const std::string& unit) {
    const std::string id = property(unit, "Unit", "Id");
    const std::string words =
        logged({"UNIT=" + id, "_PID=" + property(unit, "Service", "ExecMainPID")});
    return words.empty() ? "" : ": " + replace_all(words, id + ": ", "");
}

Expected<> Systemd::check_set_up(const std::string& unit) {
    const int status = main_exit(unit).value_or(Exit{}).code;
    if (status == exec_status) {
        // The context follows a flag, and a command starts with its program.
        const Strings command = get(unit, "Service", "ExecStart");
        return check_selinux_transition(1, get(unit, "Service", "SELinuxContext").at(1),
                                        command.empty() ? "" : command.front());
    }
    const auto step = set_up_steps.find(status);
    if (step == set_up_steps.end()) {
        return {};
    }
    const auto& [action, setting] = step->second;
    // A flag comes before a label.
    const std::string value = setting == nullptr ? "" : get(unit, "Service", setting).back();
    return because(fmt::format("{}systemd could not {} (status {}){}",
                               value.empty() ? "" : fmt::format("with {}={}, ", setting, value),
                               action, status, executors_words(unit)));
}

Expected<> Systemd::check_exec(const std::string& unit) {
    if (main_exit(unit).value_or(Exit{}).code != exec_status) {
        return {};
    }
    return because(fmt::format("cannot execute the program (status {}){}", exec_status,
                               executors_words(unit)));
}

} // namespace stackrig
