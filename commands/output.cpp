#include "commands/output.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/gzip.hpp"
#include "results/json.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace stackrig {

void print(std::string_view text) {
    if (!write_all(STDOUT_FILENO, text) && errno != EPIPE) {
        throw_errno("write the output");
    }
}

bool wants_colour() {
    return isatty(STDOUT_FILENO) != 0 && environment_variable("NO_COLOR").empty() &&
           environment_variable("TERM") != "dumb";
}

void check_writable(const std::string& file) {
    if (file.empty() || file == "-") {
        return;
    }
    const fs::path existing = is_present(file) ? fs::path(file) : fs::absolute(file).parent_path();
    if (fs::is_directory(file) || access(existing.c_str(), W_OK) != 0) {
        throw InputError(file + ": it cannot be written; name a file in a folder that exists");
    }
}

void check_empty_folder(const std::string& folder) {
    if (folder.empty() ||
        (is_present(folder) && !(fs::is_directory(folder) && fs::is_empty(folder)))) {
        throw InputError("--out " + folder + ": name a folder that is new or empty");
    }
}

void write_output(const std::string& file, std::string_view text) {
    const fs::file_status status = fs::symlink_status(file);
    if (file == "-") {
        print(text);
    } else if (!fs::exists(status) || fs::is_regular_file(status)) {
        write_durably(file, text,
                      fs::exists(status) ? static_cast<mode_t>(status.permissions()) : 0644);
    } else if (!write_all(open_or_throw(file, O_WRONLY | O_CREAT | O_TRUNC, 0644).get(), text)) {
        // A link, a pipe or a device is written through, not replaced.
        throw_errno("write " + file);
    }
}

Results read_results(const std::string& file) {
    return parse_results(read_unpacked(file), file);
}

void write_results(const std::string& file, const Results& results) {
    const std::string text = to_json_text(results);
    const bool packed = file.ends_with(".gz") || (file != "-" && is_gzip(file));
    write_output(file, packed ? gzipped(text) : text);
}

void deliver(const Results& results, const std::string& json, const std::string& view) {
    if (json != "-") {
        print(view);
    }
    if (!json.empty()) {
        write_results(json, results);
    }
}

} // namespace stackrig
