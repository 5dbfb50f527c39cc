// What the rig tells a stand-in to become. It is the start of the file that --stand-in=FD names,
// and the instructions of the filters follow it, the oldest filter first.
//
// A stand-in prints these lines before its answers, and then waits for a byte of input:
//
//   stackrig-probe stand-in PID
//   stackrig-probe ready            or       stackrig-probe failed ERRNO STEP
#pragma once

#include <array>
#include <cstdint>

namespace probe {

struct StandInPlan {
    // Open descriptors, or -1 for a namespace that the stand-in is in already.
    int pid_namespace = -1;
    int user_namespace = -1;
    std::array<int, 6> other_namespaces{-1, -1, -1, -1, -1, -1};
    int root = -1;

    // As the host sees them: real, effective, saved and file system.
    std::array<std::uint32_t, 4> uids{};
    std::array<std::uint32_t, 4> gids{};
    std::uint32_t group_count = 0;
    std::array<std::uint32_t, 1024> groups{};

    std::uint64_t inheritable = 0;
    std::uint64_t permitted = 0;
    std::uint64_t effective = 0;
    std::uint64_t bounding = 0;
    std::uint64_t ambient = 0;
    bool no_new_privs = false;

    // A file in /proc, and the text that changes the label when it is written there.
    std::array<char, 64> label_file{};
    std::array<char, 1024> label_request{};
    std::uint32_t label_size = 0;

    std::uint32_t filter_count = 0;
    std::array<std::uint16_t, 256> filter_lengths{};
};

} // namespace probe
