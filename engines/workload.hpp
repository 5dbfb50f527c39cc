#pragma once

#include "host/error.hpp"
#include "host/text.hpp"

#include <array>
#include <cstdint>

namespace stackrig {

struct Workload {
    /// For the sandbox's /bin/sh.
    std::string command;
    /// What its output must hold, if anything.
    std::string expected;
    /// It takes the place of the rig's shell, which then neither waits nor forks, and reports no
    /// status.
    bool in_place = false;

    [[nodiscard]] Workload or_default() const {
        if (!command.empty()) {
            return *this;
        }
        return {.command = "echo hello", .expected = expected.empty() ? "hello" : expected};
    }
};

/// The study's workloads, in the order of `load_names`: an echo, and Python importing pandas and
/// numpy.
enum class Load { light, heavy };
inline const Strings load_names{"light", "heavy"};

/// Runs the load `count` times in one sandbox, each time in a new process.
Workload workload_for(Load load, int count);

/// One command that passes if each of `commands` does.
std::string all_in_turn(const Strings& commands);

/// Finds a text in output that comes in pieces, without keeping the output.
class Finder {
public:
    explicit Finder(std::string wanted) : wanted_(std::move(wanted)), found_(wanted_.empty()) {}

    /// Returns what follows the text, once it has been seen.
    std::string feed(std::string_view piece);
    [[nodiscard]] bool found() const { return found_; }

private:
    std::string wanted_;
    std::string carried_;
    bool found_;
};

/// One run of a workload. Its script prints a nonce and waits for a line, before the workload and
/// after it, so that the engine can be read at both moments. The sandbox's shell works the nonces
/// out: an engine that only echoes its command cannot print them.
class WorkloadProtocol {
public:
    explicit WorkloadProtocol(const Workload& workload);

    [[nodiscard]] std::string script() const;
    /// The script's two halves, without the waits, for an engine that passes on no input. Unless it
    /// runs in a guest, the first leaves a shell behind, to be read in the workload's place.
    [[nodiscard]] std::array<std::string, 2> halves();
    /// What the arguments of the shell that is to be read hold, and no other launch's.
    [[nodiscard]] const std::string& signature() const { return halves_[0]; }
    void feed(std::string_view output);

    [[nodiscard]] bool ready() const { return ready_.found(); }
    /// The workload's exit status, once it has ended.
    [[nodiscard]] std::optional<int> status() const;
    /// A line that the script takes at its second wait. The shell then shows what its own kernel
    /// says of it, which in a guest the host cannot see, and waits again.
    static constexpr std::string_view ask_for_report = "report\n";
    /// Its status and its mounts, with the marker that ends them. Empty until that has come.
    [[nodiscard]] std::string report() const;
    /// What is wrong with how far it has come, if anything.
    [[nodiscard]] Expected<> check() const;

private:
    WorkloadProtocol(const Workload& workload, std::uint32_t left, std::uint32_t right);

    std::array<std::string, 2> halves_;
    std::string expected_text_;
    bool in_place_;
    Finder ready_;
    /// Where the workload's own output begins, if that is not at `ready_`.
    Finder begun_{""};
    Finder expected_;
    Finder done_;
    std::string report_command_;
    Finder reported_;
    std::string after_done_;
};

} // namespace stackrig
