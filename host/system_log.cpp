#include "host/systemd.hpp"

#include "host/files.hpp"
#include "host/wait.hpp"

#include <algorithm>
#include <memory>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-journal.h>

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

} // namespace

std::string logged_messages(const Strings& fields, std::size_t most,
                            std::chrono::system_clock::time_point since) {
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
        std::uint64_t time = 0;
        if (sd_journal_get_realtime_usec(journal, &time) >= 0 &&
            std::chrono::microseconds(time) < since.time_since_epoch()) {
            break;
        }
        const void* data = nullptr;
        if (std::size_t size = 0; sd_journal_get_data(journal, "MESSAGE", &data, &size) >= 0) {
            messages.push_back(std::string(static_cast<const char*>(data), size).substr(name_size) +
                               "\n");
        }
    }
    std::ranges::reverse(messages);
    return join(messages, "");
}

} // namespace stackrig
