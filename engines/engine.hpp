#pragma once

#include "engines/route.hpp"
#include "engines/step.hpp"
#include "host/files.hpp"
#include "layers/rule.hpp"

namespace stackrig {

/// Something that the host must have, or the engine is skipped.
struct Need {
    enum class Kind { program, file, service, command, argument };
    Kind kind = Kind::program;
    /// The name of the program, file, unit or --engine-arg, or the words of a command that must
    /// pass.
    Strings what;
    std::string fix;
    /// Where the operator says that the program or file is.
    fs::path given = {};
    /// The placeholder for what the command prints, which must be something.
    std::string keep = {};
};

/// A value from the rig's environment, which no result or journal may hold.
struct Secret {
    /// Its placeholder.
    std::string name;
    std::string variable;
    /// Whether any value will do, as when the engine's own server is the one that checks it.
    bool invent = false;
};

/// How to tell the engine process from the rest of its sandbox. All that is set must hold.
struct ProcessMatch {
    std::string argv0 = {};
    std::string comm = {};
    std::string exe = {};
    /// Any of the three.
    std::string name = {};
    bool init = false;

    [[nodiscard]] bool empty() const { return (argv0 + comm + exe + name).empty() && !init; }
};

/// For an engine that runs images, not folders.
struct ImageCommands {
    Template exists;
    Template import;
    Template remove;
    /// These four are for the images of an application, and may be empty.
    Template describe = {};
    Template save = {};
    Template load = {};
    Template unload = {};
};

/// How the engine runs a private copy of the application of one form of file.
struct ApplicationCommands {
    /// Starts it, or starts it again over its data, and returns once it runs or has ended.
    Template start;
    /// Prints the ID that its cgroup bears, unless that is {id}.
    Template find;
    /// Passes if the engine's own probe finds it healthy.
    Template ready;
    Template exec;
    Template stop;
    Template logs;
    /// It must pass whatever is left.
    Template remove;
    /// Whether such a file is for this engine, where none is named.
    bool is_usual = false;
};

/// How `inspect --all` finds the engine's sandboxes among a host's processes.
struct AuditHints {
    /// What comes just before a sandbox's ID in its cgroup's path.
    Strings cgroups;
    /// Prints "ID NAME" for each of those.
    Template names;
    /// Or else: the program whose children in another mount namespace are the sandboxes. With
    /// neither, each engine process is one.
    std::string parent;
    /// The flags that give a sandbox's name, on its own command line or its parent's.
    Strings name_flags;
    /// The argv[0] of processes that have namespaces of their own, and are no sandboxes.
    Strings helpers;
};

/// What --lab adds to the VM for the engine.
struct LabNeeds {
    Strings packages;
    /// They come from --binary, or else from the conda-forge package.
    Strings programs;
    std::string conda;
    /// They go in only if --binary gives them.
    Strings optional_programs;
    std::string npm;
    std::string setup;
    /// A script that undoes what the engine does only once after a boot.
    std::string reset;
    std::map<std::string, fs::path> given;
};

struct Engine {
    enum class Shape {
        /// `run` starts a sandbox, runs the workload in it and ends.
        one_shot,
        /// `start`, `ready`, `exec` and `stop`.
        life_cycle,
        /// `run` is both engine and workload.
        command,
        /// `unit` runs already, and the workload checks it from outside.
        service,
        /// A private copy of `application` runs, and the workload in it.
        application,
    };

    std::string name;
    /// The words that name it on a command line.
    Strings arguments;
    std::string summary;
    Shape shape = Shape::one_shot;
    Template version;
    std::vector<Need> needs;
    /// Holds a link to each program that the operator gave, and comes first on its commands' PATH.
    fs::path given_programs;
    bool needs_kvm = false;
    /// Whether its sandboxes share no port, device or name, so that several may run at once.
    bool concurrent = false;
    /// Whether its routes are all that an operator has, even where that is the launch alone.
    bool has_no_other_routes = false;
    /// The account that all its commands run as. Empty for root.
    std::string user;
    /// The variables that its commands get from the rig's own environment.
    Strings environment;
    /// Words of its launch that an --engine-arg of the same flag takes the place of.
    Strings replaceable;
    /// What --engine-arg gives: words for its commands, and POINTER=JSON for its document.
    Strings extra_words;
    Strings extra_fields;
    /// Placeholders whose values are text, and hold for a whole run.
    Values constants;
    /// The harm that it would do to a host, if any.
    std::string lab_only;
    /// If this is a product's engine without the product: what differs.
    std::string engine_only;
    std::vector<Secret> secrets;
    /// The names of its set-ups. The first is the one that its plain name gives.
    Strings setups;
    /// The placeholders of the chosen set-up.
    std::map<std::string, Template> values;
    /// Written into the sandbox's folder before each launch, by name.
    std::map<std::string, std::string> files;
    /// A folder that it makes there to hold its sandboxes' state, and that is no state while empty.
    std::string state_root;

    Template before_run;
    Template after_run;
    Template prepare;
    /// Takes back what `prepare` and the launch did to the host, whatever came of them.
    Template tidy;
    Template run;
    Template start;
    std::optional<Step> ready;
    std::vector<Step> create;
    std::optional<Step> exec;
    /// If not, `exec` is taken twice, since the workload cannot wait to be released.
    bool exec_takes_input = true;
    std::optional<Step> stop;
    /// Removes what a failed launch has left with a daemon.
    Template cleanup;
    /// Whether that is `stop`, for want of a command of its own.
    bool cleans_up_by_stop = false;
    /// Prints something if other people's sandboxes are running.
    Template neighbours;
    /// Writes the engine's default config.json.
    Template oci_spec;
    std::optional<ImageCommands> image;
    std::string unit;
    std::map<Origin::Form, ApplicationCommands> applications;
    /// That of the container's file which is tried, if one is.
    std::shared_ptr<const Application> application;
    /// What the baseline needs of that file. Every launch has it, unless its stack has that layer.
    Stack standing;
    /// Whether the baseline goes without the user that the file names.
    bool baseline_lacks_user = false;
    /// What its application is held against, without its user, if the baseline is denied something.
    /// A search answers only for the restrictions that it adds, and so mostly has none.
    std::shared_ptr<const Application> loosened = {};
    /// Whether a server is stopped as soon as its tests pass. The search's last check waits.
    bool is_searched = false;

    /// For `Shape::command`: whether it runs in the rig's working directory, as a user's does.
    bool runs_here = true;

    /// The first of these that any process of a sandbox meets is the one that counts.
    std::vector<ProcessMatch> processes;
    std::optional<AuditHints> audit;
    LabNeeds lab;
    /// A file in the sandbox's folder where the engine leaves an ID of its own.
    std::string id_file;
    std::vector<Route> routes;

    /// The command that a launch route wraps.
    [[nodiscard]] const Template& launch() const {
        return shape == Shape::life_cycle ? start : run;
    }
    /// The JSON file in a sandbox's folder that describes it, if the engine takes one.
    [[nodiscard]] std::string document() const;
    [[nodiscard]] bool runs_containers() const;
    [[nodiscard]] bool has_launch_route() const;
    [[nodiscard]] bool has_host_wide_route() const;
    /// All that a launch may do, in order.
    [[nodiscard]] std::vector<Step> steps() const;
    [[nodiscard]] bool uses(const std::string& placeholder) const;
    [[nodiscard]] bool uses_rootfs() const;
};

/// The engine of `-- COMMAND`.
Engine command_engine(const Strings& command);

/// The engine of `--unit NAME`. With no `process`, its engine process is the main one.
Engine service_engine(const std::string& unit, const std::string& process);

bool is_unit_name(std::string_view name);

/// Gives the engine the words of --engine-arg, for its baseline and for every trial. Throws
/// InputError if it has no place for them.
void add_engine_arguments(Engine& engine, const Strings& words);

/// Whether `word` is the flag, alone or with its value after an equals sign.
bool is_flag(const std::string& word, const std::string& flag);

} // namespace stackrig
