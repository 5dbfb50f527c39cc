// What honest code needs, done with the calls that glibc and Python make for it. Every call here
// is part of the function, so the first that fails is the answer.
#pragma once

#include "probe/report.hpp"

namespace probe {

// Ends the probe if the call has failed.
Result require(Result result);
// Ends the probe as closed if calls that succeeded did not have their effect.
void expect(bool effect);

template <class... Args>
[[gnu::noinline]] Result need_words(Word number, Args... args) {
    return require(attempt(number, args...));
}

template <class... Args>
Result need(Word number, Args... args) {
    return need_words(number, to_word(args)...);
}

// Writes a byte to one descriptor, and reads it from the other.
void pass_byte(Word from, Word to);

void use_threads();
void use_many_processes();
void use_exec();
void use_signals();
void use_timers();

void use_pipes();
void use_unix_sockets();
void use_loopback_sockets();
void use_epoll();
void use_terminal();

void use_files();
void use_directory(const char* path);
void use_links();
void use_locks();
void use_shared_memory();
void use_executable_memory();

} // namespace probe
