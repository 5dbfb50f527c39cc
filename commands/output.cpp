#include "commands/output.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/gzip.hpp"
#include "host/progress.hpp"
#include "reports/formats.hpp"
#include "reports/reasons.hpp"
#include "results/json.hpp"
#include "results/merge.hpp"

#include <algorithm>
#include <array>
#include <fcntl.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// A link, a pipe or a device is written through instead.
bool is_replaced_whole(const std::string& file) {
    std::error_code ignored;
    const fs::file_status status = fs::symlink_status(file, ignored);
    return !fs::exists(status) || fs::is_regular_file(status);
}

ExitCode report_failure(const std::exception_ptr& failure) {
    const auto complain = [](const std::exception& error, ExitCode code) {
        announce(std::string("stackrig: ") + error.what());
        return code;
    };
    try {
        std::rethrow_exception(failure);
    } catch (const UndoError& error) {
        return complain(error, ExitCode::undo_failed);
    } catch (const InputError& error) {
        return complain(error, ExitCode::bad_input);
    } catch (const std::exception& error) {
        return complain(error, ExitCode::could_not_measure);
    }
}

} // namespace

void print(std::string_view text) {
    if (!write_all(STDOUT_FILENO, text) && errno != EPIPE) {
        throw_errno("write the output");
    }
}

ViewStyle terminal_style(bool verbose) {
    return {.colour = isatty(STDOUT_FILENO) != 0 && environment_variable("NO_COLOR").empty() &&
                      environment_variable("TERM") != "dumb",
            .verbose = verbose};
}

void check_writable(const std::string& file) {
    if (file.empty()) {
        return;
    }
    if (file == "-") {
        if ((fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY) {
            throw InputError("the standard output is closed; name a file in the place of -");
        }
        return;
    }
    const auto refuse = [&](int cause) {
        return InputError(file + ": it cannot be written (" + errno_text(cause) +
                          "); name a file in a directory that exists");
    };
    std::error_code ignored;
    if (fs::is_directory(file, ignored)) {
        throw refuse(EISDIR);
    }
    if (is_present(file) && access(file.c_str(), W_OK) != 0) {
        throw refuse(errno);
    }
    // Permissions say little to root, so the first step of the write is tried.
    if (is_replaced_whole(file)) {
        const fs::path draft = draft_of(file);
        unlink(draft.c_str());
        if (!Fd(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) {
            throw refuse(errno);
        }
        unlink(draft.c_str());
    }
}

void check_distinct(const Strings& files) {
    std::vector<fs::path> seen;
    for (const std::string& file : files) {
        if (file.empty() || file == "-" || (is_present(file) && fs::is_other(file))) {
            continue;
        }
        const fs::path path = fs::weakly_canonical(fs::absolute(file)) / "";
        if (has(seen, path)) {
            throw InputError(file +
                             ": it is named twice, and would be written over; name another file");
        }
        seen.push_back(path);
    }
}

void check_empty_folder(const std::string& folder) {
    std::error_code error;
    if (folder.empty() ||
        (is_present(folder) && !(fs::is_directory(folder, error) && fs::is_empty(folder, error)))) {
        throw InputError("--out " + folder + ": name a directory that is new or empty");
    }
    const fs::path inner = fs::absolute(folder) / ".stackrig-draft";
    std::vector<fs::path> missing;
    for (fs::path path = inner; !is_present(path); path = path.parent_path()) {
        missing.push_back(path);
    }
    fs::create_directories(inner, error);
    for (const fs::path& path : missing) {
        if (path.filename() != "..") {
            rmdir(path.c_str());
        }
    }
    if (error) {
        throw InputError("--out " + folder + ": it cannot be written (" + error.message() +
                         "); name another directory");
    }
}

void write_output(const std::string& file, std::string_view text) {
    const fs::file_status status = fs::symlink_status(file);
    if (file == "-") {
        print(text);
    } else if (is_replaced_whole(file)) {
        write_durably(file, text,
                      fs::exists(status) ? static_cast<mode_t>(status.permissions()) : 0644);
    } else if (!write_all(open_or_throw(file, O_WRONLY | O_CREAT | O_TRUNC, 0644).get(), text)) {
        throw_errno("write " + file);
    }
}

Results read_results(const std::string& file) {
    Results results = parse_results(read_unpacked(file), file);
    put_into_words(results);
    return results;
}

void write_results(const std::string& file, const Results& results) {
    const std::string text = to_json_text(results);
    const bool packed = file.ends_with(".gz") || (file != "-" && is_gzip(file));
    write_output(file, packed ? gzipped(text) : text);
}

ExitCode deliver(const Results& results, const std::string& json,
                 const std::function<std::string()>& view,
                 std::vector<std::function<void()>> writers) {
    if (!json.empty()) {
        writers.emplace_back([&] { write_results(json, results); });
    }
    if (json != "-") {
        writers.emplace_back([&] { print(view()); });
    }
    return attempt_all(writers);
}

ExitCode exit_for(Grade grade) {
    if (grade == Grade::failed) {
        return ExitCode::expectation_failed;
    }
    return grade == Grade::passed ? ExitCode::measured : ExitCode::could_not_measure;
}

ExitCode worse_of(ExitCode one, ExitCode other) {
    const std::array order{ExitCode::undo_failed, ExitCode::bad_input, ExitCode::expectation_failed,
                           ExitCode::could_not_measure, ExitCode::measured};
    return *std::min(std::ranges::find(order, one), std::ranges::find(order, other));
}

ExitCode report_failures(const std::vector<std::exception_ptr>& failures) {
    ExitCode code = ExitCode::measured;
    for (const std::exception_ptr& failure : failures) {
        code = worse_of(code, report_failure(failure));
    }
    return code;
}

ExitCode attempt_all(const std::vector<std::function<void()>>& steps) {
    std::vector<std::exception_ptr> failures;
    for (const auto& step : steps) {
        try {
            step();
        } catch (const std::exception&) {
            failures.push_back(std::current_exception());
        }
    }
    return report_failures(failures);
}

FlagTable ReportFiles::flags() {
    return {
        {"--html", &html, "FILE", "Write one self-contained page", Path::local},
        {"--junit", &junit, "FILE", "Write JUnit XML", Path::local},
        {"--sarif", &sarif, "FILE", "Write SARIF, which points at the lines to blame", Path::local},
    };
}

void ReportFiles::check(Strings others) const {
    for (const std::string& file : {html, junit, sarif}) {
        check_writable(file);
        others.push_back(file);
    }
    if (any()) {
        check_distinct(others);
    }
}

std::vector<std::function<void()>> ReportFiles::writers(const Results& results) const {
    std::vector<std::function<void()>> all;
    for (const auto& [file, view] :
         {std::pair{html, &html_view}, {junit, &junit_view}, {sarif, &sarif_view}}) {
        if (!file.empty()) {
            all.emplace_back([&results, to = file, text_of = view] {
                write_output(to, text_of(with_disagreements_apart(results)));
            });
        }
    }
    return all;
}

} // namespace stackrig
