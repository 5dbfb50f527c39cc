// The words that the probe prints. The rig includes this file to read them.
//
//   stackrig-probe begin VERSION
//   stackrig-probe KIND NAME ANSWER ERRNO CAUSE SYSCALL DIGEST
//   stackrig-probe end COUNT
//
// Fields are parted by one space. SYSCALL is the number of the last call before a failure, and
// DIGEST is 16 hexadecimal digits. Either is "-" where there is none. COUNT is the number of
// answers. A probe that has no line is unknown.
#pragma once

#include <array>

namespace probe {

inline constexpr const char* line_prefix = "stackrig-probe";
inline constexpr int protocol_version = 1;

// A `path` probe runs once for each --path, and its name is followed by a colon and that index.
enum class Kind : unsigned char { primitive, leak, host, function, setting, path };
inline constexpr std::array kind_names{"primitive", "leak", "host", "function", "setting", "path"};

// Of several ways to one effect, the answer that comes last here speaks for them all.
enum class Answer : unsigned char { absent, closed, unknown, open };
inline constexpr std::array answer_names{"absent", "closed", "unknown", "open"};

enum class Cause : unsigned char {
    call,     // The probed call gave the answer.
    killed,   // A signal ended the child.
    timeout,  // The child hung.
    plumbing, // A call that only prepares the probed one failed.
    skipped,  // The call could load a module, or open a device that the CPU does not back.
    foreign,  // What was found is the sandbox's own, or cannot be told from it.
};
inline constexpr std::array cause_names{"call",     "killed",  "timeout",
                                        "plumbing", "skipped", "foreign"};

// How a leak's value is held against the host's. Only a stable one can show that a stack weakens.
enum class Stability : unsigned char {
    stable,
    unstable, // It may differ from the host's by chance.
    ticking,  // It changes by the moment, and is the host's if the kernel is.
    common,   // Many machines have the same value, so a match proves nothing.
};

} // namespace probe
