#include "host/files.hpp"
#include "host/lsm.hpp"
#include "host/systemd.hpp"
#include "host/wait.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <memory>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-journal.h>

// Why a service did not start, from its exit status and its log.

namespace stackrig {
namespace {

/// Waits until journald has stored all that it was sent. libsystemd can make this Varlink call only
/// from release 257 on.
void await_journald() {
    const sockaddr_un address{AF_UNIX, "/run/systemd/journal/io.systemd.journal"};
    // A Varlink message ends with a null byte.
    constexpr char call[] = R"({"method":"io.systemd.Journal.Synchronize"})";
    const Fd journald(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (connect(journald.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
        send(journald.get(), call, sizeof call, MSG_NOSIGNAL) > 0) {
        wait_readable({journald.get()}, after(Seconds{120}));
    }
}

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

/// The end of this boot's messages in systemd's journal that have all of `fields`, as NAME=VALUE.
std::string logged(const Strings& fields) {
    constexpr std::size_t most = 2;
    await_journald();
    sd_journal* journal = nullptr;
    if (sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY) < 0) {
        return "";
    }
    const std::unique_ptr<sd_journal, void (*)(sd_journal*)> owner(journal, sd_journal_close);
    const std::string boot = read_setting("/proc/sys/kernel/random/boot_id");
    Strings matches = fields;
    matches.push_back("_BOOT_ID=" + replace_all(boot, "-", ""));
    for (const std::string& match : matches) {
        if (sd_journal_add_match(journal, match.data(), match.size()) < 0) {
            return "";
        }
    }
    constexpr std::size_t name_size = std::string_view("MESSAGE=").size();
    Strings messages;
    sd_journal_seek_tail(journal);
    while (messages.size() < most && sd_journal_previous(journal) > 0) {
        const void* data = nullptr;
        if (std::size_t size = 0; sd_journal_get_data(journal, "MESSAGE", &data, &size) >= 0) {
            messages.push_back(std::string(static_cast<const char*>(data), size).substr(name_size) +
                               "\n");
        }
    }
    std::ranges::reverse(messages);
    return last_words(join(messages, ""));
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
