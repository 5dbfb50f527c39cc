#include "host/journal.hpp"

#include "host/error.hpp"
#include "host/hash.hpp"
#include "host/wait.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

std::vector<Journal::Entry> entries_in(const fs::path& folder) {
    std::vector<Journal::Entry> entries;
    for (const fs::path& file : list_directory(folder)) {
        if (file.extension() == ".json") {
            entries.push_back({file});
        }
    }
    return entries;
}

std::string conflict_text(const undo::Step& step, const Journal::Entry& entry) {
    const auto& file = std::get<undo::RestoreFile>(step);
    return fmt::format(
        "someone else changed {} while it held the rig's edit. It stays as they "
        "left it, and {}. Take the rig's setting out of it by hand, save any data "
        "that you want from the directories below, and delete {} to say that it is done",
        file.path,
        file.kept.empty() ? "it did not exist before the run"
                          : "the original is kept as " + file.kept,
        file.kept.empty() ? entry.file.string() : "the original");
}

} // namespace

fs::path state_directory() {
    const std::string chosen = environment_variable("STACKRIG_STATE_DIR");
    return chosen.empty() ? "/var/lib/stackrig" : fs::weakly_canonical(fs::absolute(chosen));
}

std::size_t unfinished_steps() {
    return entries_in(state_directory() / "journal").size();
}

Journal::Journal(const fs::path& state, ServiceManager& services)
    : folder_(state / "journal"), services_(services) {
    if (fs::create_directories(state)) {
        // A sandbox whose root is not the host's must still reach its files below here.
        chmod(state.c_str(), 0755);
    }
    if (mkdir(folder_.c_str(), 0700) == 0) {
        sync_directory(state);
        sync_directory(state.parent_path());
    }
    lock_ = open_or_throw(folder_, O_RDONLY | O_DIRECTORY);
    // The children of a run that was just killed hold the lock for a moment longer.
    const auto locked = [&] { return flock(lock_.get(), LOCK_EX | LOCK_NB) == 0; };
    if (!wait_until(locked, after(Seconds{5}))) {
        throw Error("another stackrig holds the lock on " + folder_.string() +
                    "; wait for it to end");
    }
}

Journal::Entry Journal::record(const undo::Step& step) const {
    // A journal starts empty, so all its entries come from one boot, and this clock orders them.
    const auto now = Clock::now().time_since_epoch().count();
    Entry entry{folder_ / fmt::format("{:020}-{}.json", now, getpid())};
    write_durably(entry.file, format_step(step), 0600);
    return entry;
}

undo::Step Journal::read(const Entry& entry) {
    return parse_step(read_or_empty(entry.file), entry.file);
}

std::vector<undo::Step> Journal::readable_steps() const {
    std::vector<undo::Step> steps;
    for (const Entry& entry : entries()) {
        try {
            steps.push_back(read(entry));
        } catch (const Error&) {
            // The replay reports it.
            continue;
        }
    }
    return steps;
}

void Journal::insist_on(const Entry& entry) const {
    undo(entry);
    if (is_present(entry.file)) {
        auto step = std::get<undo::CleanUp>(read(entry));
        step.must_pass = true;
        write_durably(entry.file, format_step(step), 0600);
    }
}

void Journal::undo(const Entry& entry) const {
    const undo::Step step = read(entry);
    undo::Result result{};
    try {
        result = undo::perform(step, *this);
    } catch (const Error& error) {
        throw UndoError(error.what());
    }
    // The step stays, or the next replay would go on to what this one holds back.
    if (result == undo::Result::conflict) {
        throw UndoError(conflict_text(step, entry));
    }
    if (result == undo::Result::done) {
        forget(entry);
    }
}

void Journal::forget(const Entry& entry) {
    fs::remove(entry.file);
    sync_directory(entry.file.parent_path());
}

std::vector<Journal::Entry> Journal::entries() const {
    return entries_in(folder_);
}

void Journal::require_finished() const {
    if (const std::size_t count = entries().size(); count > 0) {
        throw UndoError(fmt::format("an earlier run left {} changes on this host, listed in {}. "
                                    "Run `stackrig restore` first",
                                    count, folder_.string()));
    }
}

void Journal::make_directories(const fs::path& path) {
    if (!is_present(path)) {
        make_directories(path.parent_path());
        record(undo::RemoveEmpty{path});
        if ((mkdir(path.c_str(), 0755) != 0 && errno != EEXIST) || chmod(path.c_str(), 0755) != 0) {
            throw_errno("make " + path.string());
        }
    }
}

Journal::Entry Journal::replace_file(const fs::path& path, std::string_view content) {
    struct stat before{};
    const mode_t mode = stat(path.c_str(), &before) == 0 ? before.st_mode & 0777U : 0644;
    const std::string kept =
        is_present(path) ? path.string() + ".stackrig-original-" + random_hex(8) : "";
    Entry entry = record(undo::RestoreFile{.path = path, .kept = kept, .written = sha256(content)});
    if (!kept.empty()) {
        if (linkat(AT_FDCWD, path.c_str(), AT_FDCWD, kept.c_str(), 0) != 0) {
            throw_errno("keep the original of " + path.string() + ", so it was left alone");
        }
        sync_directory(path.parent_path());
    }
    write_durably(path, content, mode);
    return entry;
}

} // namespace stackrig
