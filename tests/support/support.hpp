#pragma once

#include "host/command.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "results/results.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <ostream>

namespace stackrig::test {

inline const std::string docker_profile = SOURCE_FOLDER "/tests/data/profile.json";
inline const std::string hardened_unit = SOURCE_FOLDER "/tests/data/hardened.service";

/// Marks a case that needs the machine to itself: TEST_CASE("name" * alone).
inline const doctest::description alone{"alone"};

/// Shell code that waits until the last background job has become `sleep`, or is gone. It starts
/// nothing that fails, since the rig would count that against the engine.
inline const std::string await_sleeper =
    "while read -r name </proc/$!/comm && [ $name != sleep ]; do sleep 0.01; done 2>/dev/null";

/// A folder that any user can enter, removed with this object.
class Scratch {
public:
    Scratch();
    ~Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    [[nodiscard]] std::string operator/(const std::string& name) const { return path_ / name; }
    /// Returns the file's path.
    std::string write(const std::string& name, std::string_view text, mode_t mode = 0644) const;
    /// An engine whose sandbox is a plain shell. `script` has the workload in "$@".
    [[nodiscard]] std::string engine(const std::string& script, const std::string& more = "") const;

private:
    fs::path path_;
};

/// The program under test, with arguments.
Command rig_command(const Strings& arguments);
Finished run_rig(const Strings& arguments);

struct Measured {
    int exit = -1;
    Results results;
    std::string view;

    [[nodiscard]] const Cell& cell(const std::string& engine, const std::string& layer) const;
    /// The one cell that was measured.
    [[nodiscard]] const Cell& only() const;
    /// "POLICY OUTCOME, ..." on one route.
    [[nodiscard]] std::string story(const std::string& engine, const std::string& layer,
                                    const std::string& route) const;
    /// The outcome of every trial, in order.
    [[nodiscard]] std::string outcomes() const;
};

/// Runs a subcommand that writes results.
Measured measured(const std::string& subcommand, Strings arguments);

/// Runs the blocks of `sh` in a page of the docs, in a directory that only `first` has filled.
Finished follow_guide(const std::string& page, const std::string& first = ":");

/// Throws if the script fails.
std::string shell(const std::string& script);

/// All that a run could leave behind or leave changed, as text to compare. With
/// STACKRIG_STATE_DIR set, that is only what belongs to the runs that have used that directory
/// since the first call. Without it, as in the lab, it is the whole machine's.
std::string host_state();
/// Prints the whole machine's.
std::string host_state_script();

/// A script that passes if Docker runs a container. It makes the image the first time.
extern const char* const docker_works;

/// The message of the InputError that `action` throws.
std::string refusal(const std::function<void()>& action);

void await(const std::function<bool()>& condition);

} // namespace stackrig::test

/// Shows the text if it lacks the part.
#define CHECK_CONTAINS(text, part)                                                                 \
    [&](const std::string& checked_text) {                                                         \
        CHECK_MESSAGE(stackrig::contains(checked_text, part), checked_text);                       \
    }(text)
