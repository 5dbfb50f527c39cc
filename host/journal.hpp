#pragma once

#include "host/files.hpp"
#include "host/service_manager.hpp"
#include "host/undo.hpp"

#include <functional>

namespace stackrig {

/// Where the journal and the sandboxes' files live. It outlasts a reboot.
fs::path state_directory();

/// What the rig owes the host: one synced file for each step of undo. Only one journal is open on
/// a host at a time. Forked children may share it.
class Journal {
public:
    /// Takes the lock. Throws Error if another run keeps it.
    explicit Journal(const fs::path& state = state_directory(),
                     ServiceManager& services = host_services());

    /// The service manager that its steps are undone with.
    [[nodiscard]] ServiceManager& services() const { return services_; }

    /// The file of one recorded step.
    struct Entry {
        fs::path file;
    };

    /// Returns once the step is on disk. Call it before the change that the step undoes.
    Entry record(const undo::Step& step) const;
    /// Throws Error if the file holds no step.
    static undo::Step read(const Entry& entry);
    /// Performs one step now. Throws UndoError. A clean-up that fails is left for `replay`.
    void undo(const Entry& entry) const;
    /// The same for a clean-up that is now known to have something to remove, so that `replay`
    /// fails if it never passes.
    void insist_on(const Entry& entry) const;
    /// Drops a step that is no longer owed.
    static void forget(const Entry& entry);

    /// Oldest first.
    [[nodiscard]] std::vector<Entry> entries() const;
    [[nodiscard]] std::vector<undo::Step> readable_steps() const;
    /// Throws UndoError if an earlier run left steps.
    void require_finished() const;
    /// Performs every step, newest first. It goes on past one that fails, but holds back what would
    /// then destroy something in use, and throws UndoError. False, after a warning, if a clean-up
    /// failed that may have had nothing to remove.
    bool replay(const std::function<void(const std::string&)>& announce_step = {}) const;

    /// Makes a folder and its missing parents, to be removed again.
    void make_directories(const fs::path& path);
    /// Puts `content` in the place of a file, which need not exist. The original is never written
    /// to: a second name keeps it, with its owner, mode, label and times, even if it is a symlink.
    Entry replace_file(const fs::path& path, std::string_view content);

private:
    fs::path folder_;
    ServiceManager& services_;
    Fd lock_;
};

/// The steps that a run has left, read without taking the lock.
std::size_t unfinished_steps();

std::string format_step(const undo::Step& step);

/// Throws Error, naming `file`, if the text is no step that this release knows.
undo::Step parse_step(std::string_view text, const std::string& file);

} // namespace stackrig
