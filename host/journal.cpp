#include "host/journal.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/journal_format.hpp"
#include "host/wait.hpp"

#include <algorithm>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

undo::Step read_step(const Journal::Entry& entry) {
    return parse_step(read_file(entry.file).value_or(""), entry.file);
}

std::vector<Journal::Entry> entries_in(const fs::path& folder) {
    std::vector<Journal::Entry> entries;
    for (const fs::path& file : list_directory(folder)) {
        if (file.extension() == ".json") {
            entries.push_back({file});
        }
    }
    return entries;
}

std::string conflict_text(const undo::Step& step) {
    const auto& file = std::get<undo::RestoreFile>(step);
    return fmt::format("someone else changed {} while it held the rig's edit. It stays as they "
                       "left it, and {}. Take the rig's setting out by hand, and restart what "
                       "reads the file",
                       file.path,
                       file.kept.empty() ? "it did not exist before the run"
                                         : "the original is kept as " + file.kept);
}

} // namespace

fs::path state_directory() {
    const std::string chosen = environment_variable("STACKRIG_STATE_DIR");
    return chosen.empty() ? "/var/lib/stackrig" : fs::absolute(chosen);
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

Journal::Entry Journal::record(const undo::Step& step) {
    // A journal starts empty, so all its entries come from one boot, and this clock orders them.
    const auto now = Clock::now().time_since_epoch().count();
    Entry entry{folder_ / fmt::format("{:020}-{}.json", now, getpid())};
    write_durably(entry.file, format_step(step), 0600);
    return entry;
}

void Journal::undo(const Entry& entry) const {
    const undo::Step step = read_step(entry);
    undo::Result result{};
    try {
        result = undo::perform(step, services_);
    } catch (const Error& error) {
        throw UndoError(error.what());
    }
    // The last replay meets a failed clean-up again, once the daemons are back.
    if (result != undo::Result::worth_repeating) {
        forget(entry);
    }
    if (result == undo::Result::conflict) {
        throw UndoError(conflict_text(step));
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

void Journal::replay(const std::function<void(const std::string&)>& announce) const {
    Strings failures;
    std::vector<Entry> again;
    std::vector<Entry> newest_first = entries();
    std::ranges::reverse(newest_first);
    for (const Entry& entry : newest_first) {
        try {
            if (announce) {
                announce(undo::describe(read_step(entry)));
            }
            undo(entry);
            if (is_present(entry.file)) {
                again.push_back(entry);
            }
        } catch (const Error& error) {
            failures.emplace_back(error.what());
        }
    }
    for (const Entry& entry : again) {
        undo::perform(read_step(entry), services_);
        forget(entry);
    }
    for (const fs::path& file : list_directory(folder_)) {
        if (file.extension() == draft_of("step").extension()) {
            fs::remove(file);
        }
    }
    if (!failures.empty()) {
        throw UndoError(join(failures, "\n") +
                        (entries().empty() ? "" : "\nMend that, then run `stackrig restore`"));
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
