
#include "host/command.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/mounts.hpp"
#include "host/progress.hpp"
#include "lab/image.hpp"
#include "lab/vm.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

void download_with(const Strings& words, const std::string& package) {
    announce("lab: downloading " + package);
    if (const Finished done = run({words}, Seconds{1800}); !done.ok()) {
        throw InputError(
            fmt::format("the lab needs {}, and {} failed with {}; check that this host "
                        "reaches its registry",
                        package, words[0], done.complaint()));
    }
}

void copy_program(const fs::path& from, const fs::path& to) {
    fs::copy_file(from, to, fs::copy_options::overwrite_existing);
    fs::permissions(to, fs::perms{0755});
}

void gather_from_conda(const std::string& name, const std::string& package, const fs::path& prefix,
                       const fs::path& folder) {
    if (!is_present(prefix / "bin" / name)) {
        std::optional<fs::path> tool;
        for (const char* each : {"micromamba", "mamba", "conda"}) {
            tool = tool ? tool : find_program(each);
        }
        if (!tool) {
            throw InputError(fmt::format("the lab needs {}; give it with --binary, or install "
                                         "micromamba or conda, which get it from conda-forge",
                                         name));
        }
        remove_tree(prefix);
        download_with({*tool, "create", "--yes", "--quiet", "--override-channels",
                       "--channel=conda-forge", "--prefix", prefix, package},
                      package);
    }
    copy_program(prefix / "bin" / name, folder / "bin" / name);
}

/// Fills `folder` with what goes into the guest's /usr/local, from the host's files and from
/// registries. Throws InputError if something cannot be had.
void gather_programs(const Software& software, const fs::path& folder) {
    fs::create_directories(folder / "bin");
    for (const auto& [name, file] : software.programs) {
        copy_program(file, folder / "bin" / name);
    }
    const fs::path prefix = folder.string() + ".conda";
    for (const auto& [name, package] : software.conda_programs) {
        gather_from_conda(name, package, prefix, folder);
    }
    remove_tree(prefix);
    for (const std::string& package : software.npm_packages) {
        if (!find_program("npm")) {
            throw InputError("the lab needs " + package + " from npm; install the package npm");
        }
        download_with({"npm", "install", "--global", "--ignore-scripts", "--no-audit", "--no-fund",
                       "--prefix", folder, package},
                      package);
    }
}

/// What makes that differ from one layer to the next.
std::string recipe_of_programs(const Software& software) {
    std::string recipe;
    for (const auto& [name, file] : software.programs) {
        recipe += fmt::format("\nprogram {} {}", name, sha256_of_file(file));
    }
    for (const auto& [name, package] : software.conda_programs) {
        recipe += fmt::format("\nconda {} {}", name, package);
    }
    for (const std::string& package : software.npm_packages) {
        recipe += "\nnpm " + package;
    }
    return recipe;
}

/// The part of a layer's folder that goes into the guest.
constexpr const char* carried = "software";

std::string summary_of(const Software& software) {
    Strings names = software.package_names;
    for (const fs::path& file : software.package_files) {
        names.push_back(file.filename());
    }
    for (const SetupScript& script : software.scripts) {
        names.push_back(script.file.filename());
    }
    return "with " + join(names, ", ");
}

/// The guest reaches no network, so the host fetches what it lacks.
void download_packages(Remote& guest, const Software& software, const fs::path& draft) {
    const Finished release = guest.run({"sh", "-c", R"sh(test -f /var/lib/dpkg/status || exit
        . /etc/os-release
        case $PRETTY_NAME in */sid) VERSION_CODENAME=sid ;; esac
        echo "$ID $VERSION_CODENAME" && cat /var/lib/dpkg/status)sh"});
    const std::size_t line_end = release.out.find('\n');
    Strings arguments = split(release.out.substr(0, line_end));
    if (!release.ok() || arguments.size() != 2) {
        throw InputError("--lab-package needs an image of Debian or Ubuntu; for another system, "
                         "give programs with --binary, or an image that has them");
    }
    create_file(draft / "status", release.out.substr(line_end + 1));
    append(arguments, software.package_names);
    for (std::size_t i = 0; const fs::path& file : software.package_files) {
        const fs::path copy =
            draft / carried / fmt::format("given-{}-{}", ++i, file.filename().string());
        fs::copy_file(file, copy);
        arguments.push_back(copy);
    }
    if (const auto done = run_host_script("download.sh", draft, arguments, "downloading packages");
        !done) {
        throw InputError(
            fmt::format("--lab-package: the packages could not be had for {}; check "
                        "their names, and that this host reaches a mirror. apt said: {}",
                        arguments.at(1), done.error()));
    }
}

/// The output goes to a file, since a daemon that the command leaves would keep ssh's pipe open.
void run_in_guest(Remote& guest, const Strings& command, const std::string& failure) {
    Strings words{"sh", "-c", R"sh(log=$(mktemp) && cd / || exit
        DEBIAN_FRONTEND=noninteractive "$@" </dev/null >"$log" 2>&1
        status=$?; tail -c 8000 "$log"; rm "$log"; exit $status)sh",
                  "sh"};
    append(words, command);
    if (const Finished finished = guest.run(words); !finished.ok()) {
        const std::string lines = last_console_lines(finished.out);
        throw InputError(fmt::format("{} in the lab, which reaches no network, with {}{}", failure,
                                     finished.exit.value().text(),
                                     lines.empty() ? "" : ". Its last lines are:\n" + lines));
    }
}

/// dpkg puts a package's settings beside a file that the lab has already. Either may be the one
/// that the user wants measured.
void require_settings_installed(Remote& guest, const fs::path& since) {
    const Strings files = split(guest
                                    .run({"find", "/etc", "-cnewer", since, "(", "-name",
                                          "*.dpkg-dist", "-o", "-name", "*.ucf-dist", ")"})
                                    .out,
                                "\n");
    if (!files.empty()) {
        throw InputError(fmt::format(
            "--lab-package: the lab has files of its own where a package has settings, which were "
            "left as {}; in a --lab-setup script, move each into place or remove it",
            join(files, ", ")));
    }
}

} // namespace

fs::path top_folder(const LabSystem& system) {
    const Software& software = system.software;
    std::string recipe = join(software.package_names, " ");
    for (const fs::path& file : software.package_files) {
        recipe += "\npackage " + sha256_of_file(file);
    }
    for (const SetupScript& script : software.scripts) {
        recipe += "\nscript " + sha256(script.text);
    }
    recipe += recipe_of_programs(software);
    return software.empty() ? image_folder(system) : layer_folder_for(image_folder(system), recipe);
}

void add_software(Remote& guest, const Software& software, const fs::path& layer) {
    const auto script_name = [](std::size_t index) { return fmt::format("setup-{}", index + 1); };
    if (!is_present(layer)) {
        fill_cache_folder(layer, summary_of(software), [&](const fs::path& draft) {
            fs::create_directory(draft / carried);
            if (software.has_packages()) {
                download_packages(guest, software, draft);
            }
            gather_programs(software, draft / carried / "local");
            for (std::size_t i = 0; i < software.scripts.size(); ++i) {
                create_file(draft / carried / script_name(i), software.scripts[i].text, 0755);
            }
        });
    }
    const fs::path folder = layer / carried;
    guest.carry_in({folder}, Remote::Existing::replace);
    const fs::path started = folder / "started";
    run_in_guest(guest, {"touch", started}, "noting the time failed");
    Strings packages;
    for (const fs::path& file : list_directory(folder)) {
        if (file.extension() == ".deb") {
            packages.push_back(file);
        }
    }
    if (!packages.empty()) {
        announce("lab: installing the packages");
        Strings install{"apt-get",
                        "install",
                        "--yes",
                        "--quiet",
                        "--allow-downgrades",
                        "--reinstall",
                        "-o",
                        "Dpkg::Options::=--force-confold",
                        "-o",
                        "Dpkg::Lock::Timeout=600"};
        append(install, packages);
        run_in_guest(guest, install, "--lab-package: apt failed");
    }
    if (is_present(folder / "local")) {
        run_in_guest(guest, {"cp", "-RP", "--preserve=mode", folder / "local", "/usr"},
                     "copying the programs failed");
    }
    for (std::size_t i = 0; i < software.scripts.size(); ++i) {
        const std::string name = software.scripts[i].file;
        announce("lab: running " + name);
        run_in_guest(guest, {folder / script_name(i)}, "--lab-setup " + name + ": it failed");
    }
    require_settings_installed(guest, started);
    run_in_guest(guest, {"rm", "-rf", folder}, "removing the packages' files failed");
}

} // namespace stackrig
