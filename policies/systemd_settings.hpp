// All that the rig knows of each of systemd's settings, other than those that are layers.
#pragma once

#include <string_view>
#include <vector>

namespace stackrig {

/// Each string that is named in the plural is a list of words.
struct SystemdSetting {
    /// A probe that some values close. "yes" stands for all of systemd's words for that.
    struct Check {
        const char* probe;
        const char* values = "yes";
        /// The paths that the probe looks at. A unit may give any of them back on purpose.
        const char* paths = "";
    };

    /// A value that no probe checks, and the namespace that it makes.
    struct NamespaceCheck {
        const char* value = nullptr;
        const char* name = nullptr;
    };

    /// For a list of paths: the probe of each path, and whether it must find the path open.
    struct PathCheck {
        const char* probe = nullptr;
        bool open = false;
    };

    /// How `tighten` proposes a setting whose value owes nothing to the engine.
    struct Proposal {
        /// Strictest first.
        const char* values = "yes";
        const char* effect = nullptr;
        /// The release of systemd that brought it, if one that is still in use lacks it.
        int since = 0;
        /// A program that makes one of these calls, or uses or changes a file under one of these
        /// paths, may pass its health check under the setting and still miss what it took away.
        const char* calls = "";
        const char* used = "";
        const char* changed = "";
        /// Whether it takes nothing from the code inside a sandbox.
        bool suits_sandboxes = false;
    };

    /// On a host that lacks one of these, systemd runs the unit without the setting, in silence.
    struct HostParts {
        /// As `systemctl --version` names it.
        const char* feature = nullptr;
        bool cgroup_v2 = false;
        const char* lsm = nullptr;
    };

    const char* key;
    std::vector<Check> checks = {};
    NamespaceCheck makes_namespace = {};
    PathCheck each_path = {};
    /// The starts of the names of the other probes that the setting can close.
    const char* closes = "";
    /// Only a setting that has an `effect` is proposed.
    Proposal proposal = {};
    HostParts needs = {};
    /// A sound value that systemd applies, but with a warning that it is deprecated.
    const char* deprecated_value = nullptr;
};

/// In the order in which `tighten` adds them. Of two that can close a probe, the first is credited.
const std::vector<SystemdSetting>& systemd_settings();

/// For a key that is not in the table, an entry with nothing in it.
const SystemdSetting& systemd_setting(std::string_view key);

} // namespace stackrig
