#pragma once

#include "host/files.hpp"
#include "layers/rule.hpp"

#include <map>

namespace stackrig {

/// What a container's file runs, as the file's own tool resolves it. The lists cover the containers
/// that it depends on too.
struct Application {
    Origin::Form form = Origin::Form::compose;
    fs::path file;
    /// Its service or container.
    std::string name;
    /// JSON, from which `private_copy` works. It may hold secrets, and is empty if there is nothing
    /// to run.
    std::string document = {};
    /// Its own comes first.
    Strings images = {};
    /// Where one of these three is missing, the image's holds.
    std::optional<Strings> entrypoint = {};
    std::optional<Strings> command = {};
    std::optional<Strings> health_check = {};
    /// Whether the engine tests its health from outside, as the kubelet does over HTTP.
    bool is_probed_by_engine = false;
    /// What a copy would share with the host.
    Strings shared = {};
    /// The host's paths that it mounts, and that give no power over the host.
    std::set<fs::path> data = {};
    /// Those of them for which a copy needs a stand-in, since it may write or make them.
    std::set<fs::path> written = {};
    /// What no result may hold, each with the name that takes its place.
    std::map<std::string, std::string> secrets = {};
    /// What the file gives its own container beyond an engine's defaults, as `Origin::lines`.
    Strings grants = {};
    /// For a config.json whose application is not run: its mounts of `data`, as POINTER=JSON.
    Strings volumes = {};
    /// The warnings that hold only where the application is not run.
    Strings if_not_run = {};

    void add_secret(const std::string& secret_name, const std::string& value);
    /// For a command: its arguments, and the words in them that the file's text lacks, which have
    /// come from a variable.
    void add_secrets_among(const Strings& words, const std::string& text);
    /// Takes in what it needs of a container that runs beside it.
    void depend_on(const Application& other);
    /// Only the secrets that have at least so many letters.
    [[nodiscard]] std::string without_secrets(std::string text, std::size_t shortest = 4) const;
};

[[noreturn]] void reject_wrong_type(const Application& application, const std::exception& error);

/// An application without the limits, ID maps and mounts' options that its baseline keeps.
struct Loosened {
    Application application;
    std::vector<OtherSetting> lacks = {};
    /// The same lines, with one setting for each thing that a running container must show of them.
    std::vector<OtherSetting> promised = {};
};

Loosened loosened(const Application& application);

/// What an image says of how it is run.
struct ImageConfig {
    Strings entrypoint = {};
    Strings command = {};
    Strings health_check = {};
};

/// From what `docker image inspect` or Podman's prints.
ImageConfig parse_image_config(const std::string& text);

/// For a test as Docker writes it, which starts with CMD, CMD-SHELL or NONE.
Strings health_command(const Strings& test);

/// The program and the arguments that its container starts with. Empty if they are not known.
Strings command_of(const Application& application, const ImageConfig& image);

struct CopyBrief {
    /// For its project, its container and its volumes.
    std::string id;
    fs::path folder;
    /// The hardening, for the forms whose lines are flags. Other routes edit the copy's files.
    Strings flags = {};
    bool keeps_user = true;
    /// If set, the container starts with this command, and has the folder's `gate` at `gate_point`.
    Strings gated_command = {};
    /// For a pod.
    std::string node = {};
    /// For a config.json: the engine's default one.
    std::string oci_spec = {};
};

inline const std::string gate_point = "/.stackrig";

/// An application without its own hardening, and with nothing in common with a live one.
struct PrivateCopy {
    /// For the launch's folder, by name.
    std::map<std::string, std::string> files = {};
    /// For the engine's command.
    Strings words = {};
    struct NewVolume {
        std::uint32_t uid = 0;
        std::uint32_t gid = 0;
        mode_t mode = 0755;
    };
    /// The directories to make.
    std::map<fs::path, NewVolume> volumes = {};
};

PrivateCopy private_copy(const Application& application, const CopyBrief& brief);

/// Where a launch keeps its stand-in for a path of the host's.
inline fs::path stand_in_for(const fs::path& path, const fs::path& folder) {
    return folder / "host" / path.relative_path();
}

} // namespace stackrig
