#include "lab/remote.hpp"

#include "host/error.hpp"
#include "host/files.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {

std::string Remote::there(const std::string& path) const {
    return path.starts_with('/') ? stage + path : path;
}

std::string Remote::as_here(std::string text) const {
    return stage.empty() ? text : replace_all(std::move(text), stage, "");
}

void Remote::carry_in(const std::vector<fs::path>& paths, Existing existing) {
    if (paths.empty()) {
        return;
    }
    Strings tar{"tar", "--create", "--absolute-names", "--numeric-owner", "--"};
    Strings links;
    for (const fs::path& path : paths) {
        // Links inside a folder stay links. One that is named stands for what it leads to.
        const fs::path given = fs::absolute(path).lexically_normal();
        const fs::path real = fs::canonical(path);
        add_once(tar, real.string());
        if (given != real && given != real / "") {
            const std::string link =
                shell_quote(there(given.has_filename() ? given : given.parent_path()));
            links.push_back(fmt::format(
                R"sh( && {{ test -e {0} || {{ mkdir -p "$(dirname {0})" && ln -s {1} {0}; }}; }})sh",
                link, shell_quote(there(real))));
        }
    }
    Pipe pipe;
    Child packer(becoming({tar}, {.out = pipe.write.get(), .err = STDERR_FILENO}));
    pipe.write.close();
    // On a machine with other users, one of them may have the number of a file's owner here.
    const std::string place =
        stage.empty() ? "--absolute-names" : "--no-same-owner -C " + shell_quote(stage);
    run_script(fmt::format("tar --extract {} --warning=none {}{}", place,
                           existing == Existing::keep ? "--skip-old-files" : "--overwrite",
                           join(links, "")),
               pipe.read.get());
    if (!wait_for_good(packer).ok()) {
        throw Error("some files could not be read, to be carried to " + name());
    }
}

void Remote::carry_out(const fs::path& folder) {
    // One file at a time, by its bare name: an archive from there could write anywhere.
    const std::string listed =
        run({"find", there(fs::absolute(folder)), "-maxdepth", "1", "-type", "f", "-print0"}).out;
    fs::create_directories(folder);
    for (const fs::path file : split(listed, {"\0", 1})) {
        const Finished copy = run({"cat", file});
        if (!copy.ok()) {
            throw Error("cannot bring " + file.string() + " back from " + name());
        }
        write_durably(folder / file.filename(), as_here(copy.out));
    }
}

Finished Remote::run(const Strings& words, const Strings& secrets) {
    const Fd output = memory_file();
    const Exit exit = run_into(output.get(), words, secrets);
    return {.exit = exit, .out = read_from_start(output), .err = {}};
}

std::string Remote::run_script(const std::string& script, int input) {
    const Finished finished = stackrig::run(ssh(script), Seconds{1800}, input);
    if (!finished.ok()) {
        throw Error("a command failed on " + name() + " with " + finished.complaint());
    }
    return finished.out;
}

std::string Remote::enter_working_folder() const {
    return fmt::format("mkdir -p {0} && cd {0}", shell_quote(there(fs::current_path())));
}

std::string Remote::exports(const Strings& secrets) {
    return secrets.empty() ? "" : "export " + shell_line(secrets);
}

Exit Remote::wait_for_good(Child& child) {
    std::optional<Exit> exit;
    while (!(exit = child.wait(after(Seconds{3600})))) {
    }
    return *exit;
}

} // namespace stackrig
