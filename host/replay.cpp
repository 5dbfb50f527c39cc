// The replay of a whole journal: what waits when a step goes wrong, and what is said at the end.
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/journal.hpp"
#include "host/progress.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// Which of the older steps must wait, from few to many.
enum class Hold {
    nothing,
    /// A service may still run on the rig's directories, or in its SELinux domain.
    what_is_in_use,
    /// A file still has the rig's setting, and may name any directory, profile or ID range of the
    /// rig's. Whoever edited it may have started to use them.
    all_but_the_sweep,
};

bool is_held(const undo::Step& step, Hold hold) {
    if (hold == Hold::all_but_the_sweep) {
        return !std::holds_alternative<undo::Sweep>(step);
    }
    return hold == Hold::what_is_in_use && (std::holds_alternative<undo::RemoveTree>(step) ||
                                            std::holds_alternative<undo::RemoveSELinux>(step));
}

Hold hold_after(const undo::Step& failed) {
    if (std::holds_alternative<undo::RestoreFile>(failed)) {
        return Hold::all_but_the_sweep;
    }
    return std::holds_alternative<undo::RestoreUnit>(failed) ||
                   std::holds_alternative<undo::ReloadUnits>(failed)
               ? Hold::what_is_in_use
               : Hold::nothing;
}

/// One command's failure is much like the next's, so a few stand for all.
std::string some_of(const Strings& failures) {
    constexpr std::size_t most = 3;
    if (failures.size() <= most) {
        return join(failures, "\n");
    }
    return fmt::format("{}\nand {} more of the kind",
                       join(Strings(failures.begin(), failures.begin() + most), "\n"),
                       failures.size() - most);
}

class Replay {
public:
    Replay(const Journal& journal, std::function<void(const std::string&)> announce_step)
        : journal_(journal), announce_step_(std::move(announce_step)) {}

    void take(const Journal::Entry& entry) {
        // A step that cannot be read may be any step.
        Hold on_failure = Hold::what_is_in_use;
        try {
            const undo::Step step = Journal::read(entry);
            on_failure = hold_after(step);
            if (is_held(step, hold_)) {
                hold_back(step);
                return;
            }
            if (announce_step_) {
                announce_step_(undo::describe(step));
            }
            if (const auto* command = std::get_if<undo::CleanUp>(&step)) {
                if (auto done = undo::run_clean_up(*command); !done) {
                    failed_commands_.push_back({entry, *command, done, restarts_});
                } else {
                    Journal::forget(entry);
                }
                return;
            }
            journal_.undo(entry);
            restarts_ += std::holds_alternative<undo::RestoreUnit>(step) ? 1 : 0;
        } catch (const Error& error) {
            add_once(failures_, std::string(error.what()));
            hold_ = std::max(hold_, on_failure);
        }
    }

    bool finish() {
        Strings left;
        Strings doubts;
        for (FailedCommand& each : failed_commands_) {
            // It may have failed only because its daemon was not back yet.
            if (each.restarts != restarts_) {
                each.result = undo::run_clean_up(each.step);
            }
            if (!each.result) {
                (each.step.must_pass ? left : doubts).push_back(each.result.error());
            }
            // One that never passes would keep every later run from starting.
            if (each.result || hold_ == Hold::nothing) {
                Journal::forget(each.entry);
            }
        }
        if (!doubts.empty()) {
            announce("stackrig: warning: " + some_of(doubts) +
                     "\nThere may have been nothing to remove; if there was, it is still here");
        }
        if (!left.empty()) {
            failures_.push_back(
                some_of(left) +
                "\nWhat it should remove may still be on this host; remove that by "
                "hand. If there was nothing, make the command succeed in that case");
        }
        if (!held_.empty()) {
            failures_.push_back("These steps are held back, so that nothing in use is lost:\n  " +
                                join(held_, "\n  "));
        }
        if (!failures_.empty()) {
            throw UndoError(
                join(failures_, "\n") +
                (journal_.entries().empty() ? "" : "\nFix that, then run `stackrig restore`"));
        }
        return doubts.empty();
    }

private:
    struct FailedCommand {
        Journal::Entry entry;
        undo::CleanUp step;
        Expected<> result;
        int restarts;
    };

    void hold_back(const undo::Step& step) {
        add_once(held_, undo::describe(step));
        // A service that is down has nothing to lose by a start. Its restart is still owed.
        const auto* unit = std::get_if<undo::RestoreUnit>(&step);
        if (unit != nullptr && unit->active && !journal_.services().is_active(unit->unit)) {
            undo::perform(undo::ReloadUnits{}, journal_);
            undo::perform(step, journal_);
        }
    }

    const Journal& journal_;
    std::function<void(const std::string&)> announce_step_;
    Hold hold_ = Hold::nothing;
    int restarts_ = 0;
    Strings failures_;
    Strings held_;
    std::vector<FailedCommand> failed_commands_;
};

} // namespace

bool Journal::replay(const std::function<void(const std::string&)>& announce_step) const {
    for (const undo::Step& step : readable_steps()) {
        if (const auto* manager = std::get_if<undo::UsersManager>(&step)) {
            const auto account = find_account(manager->user);
            // The system's manager may have other units of the same names.
            if (!account) {
                throw UndoError("the journal is for the units of " + manager->user +
                                ", who is no user now; undo its steps by hand, and delete " +
                                folder_.string());
            }
            services_.switch_to(*account);
        }
    }
    Replay replay(*this, announce_step);
    std::vector<Entry> newest_first = entries();
    std::ranges::reverse(newest_first);
    for (const Entry& entry : newest_first) {
        replay.take(entry);
    }
    for (const fs::path& file : list_directory(folder_)) {
        if (file.extension() == draft_of("step").extension()) {
            fs::remove(file);
        }
    }
    return replay.finish();
}

} // namespace stackrig
