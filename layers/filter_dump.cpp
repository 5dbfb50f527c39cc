#include "layers/filter_dump.hpp"

#include "host/child.hpp"
#include "host/tracer.hpp"
#include "layers/filter.hpp"

#include <algorithm>
#include <sys/ptrace.h>
#include <sys/wait.h>

namespace stackrig {
namespace {

/// The thread's filters in hex, or nothing if they cannot be read.
std::optional<Strings> dump(pid_t thread) {
    Strings filters;
    for (unsigned long index = 0;; ++index) {
        Filter filter(BPF_MAXINSNS);
        const long length = ptrace(PTRACE_SECCOMP_GET_FILTER, thread, index, filter.data());
        if (length < 0) {
            return errno == ENOENT ? std::optional(filters) : std::nullopt;
        }
        filter.resize(static_cast<std::size_t>(length));
        std::string& hex = filters.emplace_back();
        for (const unsigned char byte : bytes_of(filter)) {
            hex += "0123456789abcdef"[byte / 16];
            hex += "0123456789abcdef"[byte % 16];
        }
    }
}

/// Threads and launches mostly have the same filters, and a walk takes a while.
std::shared_ptr<const SeenFilter> walked(const std::string& hex) {
    static std::map<std::string, std::shared_ptr<const SeenFilter>> known;
    constexpr std::size_t most_remembered = 64;
    if (known.size() > most_remembered) {
        known.clear();
    }
    auto& seen = known[hex];
    if (!seen) {
        std::string bytes;
        for (std::size_t i = 0; i + 1 < hex.size(); i += 2) {
            bytes += static_cast<char>(parse_number<int>({&hex[i], 2}, 16).value_or(0));
        }
        const Filter program = filter_from(bytes);
        seen = std::make_shared<const SeenFilter>(SeenFilter{program, refused_by(program)});
    }
    return seen;
}

/// Stands for the filters of the line before, so that many threads make no more text than one.
const std::string ditto = "=";

/// Nothing if the thread cannot be read.
std::optional<Strings> stop_and_dump(pid_t thread) {
    int status = 0;
    if (ptrace(PTRACE_SEIZE, thread, nullptr, 0L) != 0 ||
        ptrace(PTRACE_INTERRUPT, thread, nullptr, 0L) != 0 ||
        waitpid(thread, &status, __WALL) < 0 || !WIFSTOPPED(status)) {
        return std::nullopt;
    }
    auto filters = dump(thread);
    restart_unnoticed(thread);
    // If a signal stopped it first, that signal must still reach it.
    const bool by_signal = (static_cast<unsigned>(status) >> 16U) == 0;
    ptrace(PTRACE_DETACH, thread, nullptr, by_signal ? long{WSTOPSIG(status)} : 0L);
    return filters;
}

} // namespace

void read_filters(ProcessPosture& posture) {
    std::map<std::string, Thread*> filtered;
    for (Thread& thread : posture.threads) {
        if (thread.seccomp.filters > 0) {
            filtered[std::to_string(thread.id)] = &thread;
        }
    }
    if (filtered.empty()) {
        return;
    }
    // A thread in an unbreakable sleep never stops, and only its tracer's death lets go of it.
    const std::string answer = answer_from_child(
        [&] {
            std::string lines;
            std::optional<Strings> before;
            for (const auto& [id, thread] : filtered) {
                if (auto filters = stop_and_dump(thread->id)) {
                    lines += id + " " + (filters == before ? ditto : join(*filters, " ")) + "\n";
                    before = std::move(filters);
                }
            }
            return lines;
        },
        Seconds{30});
    SeenFilters filters;
    for (const std::string& line : split(answer, "\n")) {
        const Strings words = split(line);
        const auto found = filtered.find(words.at(0));
        if (found == filtered.end()) {
            return;
        }
        if (words.back() != ditto) {
            filters.clear();
            std::transform(words.begin() + 1, words.end(), std::back_inserter(filters), walked);
        }
        found->second->set_filters(filters);
    }
    // One that has ended meanwhile is no gap in what was read.
    std::erase_if(posture.threads, [&](const Thread& thread) {
        return thread.seccomp.filters > 0 && !thread.filters &&
               !read_thread(proc_path(posture.pid) / "task" / std::to_string(thread.id));
    });
}

std::optional<SeenFilters> filters_of_stopped(pid_t thread) {
    const auto dumped = dump(thread);
    if (!dumped) {
        return std::nullopt;
    }
    SeenFilters filters;
    std::ranges::transform(*dumped, std::back_inserter(filters), walked);
    return filters;
}

} // namespace stackrig
