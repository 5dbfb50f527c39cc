#include "layers/filter_dump.hpp"

#include "host/child.hpp"
#include "layers/filter.hpp"

#include <algorithm>
#include <sys/ptrace.h>
#include <sys/wait.h>

namespace stackrig {
namespace {

/// Adds a set to `sets` for each filter. False if they cannot be read.
bool dump(pid_t thread, std::vector<CallSet>& sets) {
    // The threads of a process mostly share their filters, and a walk takes a while.
    static std::map<std::string, CallSet> walked;
    constexpr std::size_t most_remembered = 64;
    for (unsigned long index = 0;; ++index) {
        Filter filter(BPF_MAXINSNS);
        const long length = ptrace(PTRACE_SECCOMP_GET_FILTER, thread, index, filter.data());
        if (length < 0) {
            return errno == ENOENT;
        }
        filter.resize(static_cast<std::size_t>(length));
        if (walked.size() > most_remembered) {
            walked.clear();
        }
        const auto [known, fresh] = walked.try_emplace(bytes_of(filter));
        if (fresh) {
            known->second = refused_by(filter);
        }
        sets.push_back(known->second);
    }
}

/// A line for the thread: its ID, then its sets. Empty if it cannot be read.
std::string stop_and_dump(pid_t thread) {
    int status = 0;
    if (ptrace(PTRACE_SEIZE, thread, nullptr, 0L) != 0 ||
        ptrace(PTRACE_INTERRUPT, thread, nullptr, 0L) != 0 ||
        waitpid(thread, &status, __WALL) < 0 || !WIFSTOPPED(status)) {
        return {};
    }
    std::vector<CallSet> sets;
    const bool whole = dump(thread, sets);
    // If a signal stopped it first, that signal must still reach it.
    const bool by_signal = (static_cast<unsigned>(status) >> 16U) == 0;
    ptrace(PTRACE_DETACH, thread, nullptr, by_signal ? long{WSTOPSIG(status)} : 0L);
    std::string line = std::to_string(thread);
    for (const CallSet& set : sets) {
        line += " " + set.to_string();
    }
    return whole ? line + "\n" : "";
}

} // namespace

void read_filters(Posture& posture) {
    std::map<std::string, Thread*> filtered;
    for (Thread& thread : posture.threads) {
        if (thread.seccomp.count > 0) {
            filtered[std::to_string(thread.id)] = &thread;
        }
    }
    if (filtered.empty()) {
        return;
    }
    host_calls(); // Listed here, so that each child need not.
    // A thread in an unbreakable sleep never stops, and only its tracer's death lets go of it.
    const std::string answer = answer_from_child(
        [&] {
            std::string lines;
            for (const auto& [id, thread] : filtered) {
                lines += stop_and_dump(thread->id);
            }
            return lines;
        },
        Seconds{30});
    for (const std::string& line : split(answer, "\n")) {
        const Strings words = split(line);
        if (const auto found = filtered.find(words.at(0)); found != filtered.end()) {
            found->second->seccomp.filters.emplace(words.begin() + 1, words.end());
        }
    }
}

std::optional<std::vector<CallSet>> filters_of_stopped(pid_t thread) {
    std::vector<CallSet> sets;
    return dump(thread, sets) ? std::optional(sets) : std::nullopt;
}

} // namespace stackrig
