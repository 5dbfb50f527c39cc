#pragma once

#include "evidence/finding.hpp"
#include "evidence/probe_answers.hpp"
#include "evidence/transcript.hpp"

#include <variant>

namespace stackrig {

/// Why something was not observed.
enum class Gap { not_recorded, no_engine_process, no_process_events };
STACKRIG_WORDS(Gap, "not-recorded no-engine-process no-process-events")

/// An observation, or why there is none. Copies share it.
template <typename Value>
class Seen {
public:
    using Observed = Value;

    Seen(Gap gap) : content_(gap) {}
    Seen(Value value) : content_(std::make_shared<const Value>(std::move(value))) {}
    explicit Seen(std::shared_ptr<const Value> value) : content_(std::move(value)) {}

    explicit operator bool() const { return content_.index() == 1; }
    const Value& operator*() const { return *std::get<1>(content_); }
    const Value* operator->() const { return &**this; }
    [[nodiscard]] Gap gap() const { return std::get<Gap>(content_); }

private:
    std::variant<Gap, std::shared_ptr<const Value>> content_;
};

/// What has just happened to an engine when its workload runs. A service goes through them in this
/// order.
enum class LifeEvent { start, reload, log_rotation, crash, first_start, relaunch };
STACKRIG_WORDS(LifeEvent, "start reload log-rotation crash first-start relaunch")

enum class End {
    passed,
    failed,
    timed_out,
    /// The route could not be set up.
    rejected,
    /// The engine's own preparation failed, so nothing was launched.
    unprepared,
};
STACKRIG_WORDS(End, "passed failed timed-out rejected unprepared")

/// What the kernel showed of a sandbox's processes.
struct Snapshot {
    ThreadKinds threads;
    /// Whether the workload runs on a kernel of its own, where the host's layers do not bind it.
    bool in_guest = false;
    /// Whether the workload's shell is among the threads.
    bool saw_workload = false;
    /// Whether a descendant of a command got away unread.
    bool missed_processes = true;
    /// How many ran when the workload ended. It is 0 for a command, which is traced.
    std::size_t processes = 0;
    /// A digest of each mount table that is not the host's, without the IDs of the launch.
    std::set<std::size_t> mount_tables = {};
    /// The processes that had ended by then, as they were at their exit. A command has none.
    ThreadKinds ended = {};
    /// Those that a signal ended. One may not have finished confining itself, so it shows only what
    /// it had, and not what it lacked.
    ThreadKinds killed = {};
};

/// A process that ended badly, without that being the status of its launch.
struct Death {
    enum class Kind {
        /// A filter has killed it, or a fault of its own.
        crashed,
        /// By SIGKILL.
        killed,
        /// By a signal that a sandbox's processes get when it is taken down.
        stopped,
        failed,
    };

    /// Empty if it is not known.
    std::string program;
    std::string status;
    Kind kind = Kind::crashed;
    /// Whether it was the workload's, or had run a program. An engine may fork a child only to see
    /// whether a call works.
    bool ran_program = true;
    /// Whether it is the server that was told to stop, or its engine process.
    bool is_server = false;
    /// A digest of its arguments.
    std::uint32_t command = 0;

    bool operator==(const Death& other) const {
        return program == other.program && status == other.status;
    }
};
STACKRIG_WORDS(Death::Kind, "crashed killed stopped failed")

/// A call that did not do what it was asked, for a reason that a policy can cause.
struct Refusal {
    enum class Met {
        in_set_up,
        /// In set-up too, by a process that no snapshot shows.
        in_unread_process,
        /// By such a process, which then ran a program.
        before_unread_program,
        /// By the workload, a service or a command, or by an engine while its guest works.
        at_work,
        /// By an engine, after the last snapshot.
        after_work,
    };

    enum class File {
        /// Or the call has none.
        other,
        /// A process's, a device or a pipe.
        plumbing,
        cgroup,
        /// The host has no such path, so a call that needs it to exist has always failed.
        absent,
        /// The host had it before the launch, so its name is no temporary one.
        lasting,
    };

    std::string program;
    std::string call;
    /// It is 0 where a filter killed, or made the call seem to succeed.
    int error = 0;
    std::string path = {};
    /// The argument that says what the call is to do, as for prctl, ioctl, open and socket. For an
    /// address, its family and a low port.
    std::uint32_t selector = 0;
    bool by_filter = false;
    File file = File::other;
    /// Whether it is the exec of a setuid or setgid program, which changed no ID.
    bool ignores_setuid = false;
    Met met = Met::at_work;
    /// For a call with a selector and no path: whether its process had been refused it before.
    bool is_retry = false;

    [[nodiscard]] bool is_of_the_kernels_files() const {
        return file == File::plumbing || file == File::cgroup;
    }
    auto operator<=>(const Refusal&) const = default;
};
STACKRIG_WORDS(Refusal::Met, "in-set-up in-unread-process before-unread-program at-work after-work")
STACKRIG_WORDS(Refusal::File, "other plumbing cgroup absent lasting")

/// That a program has run, or has succeeded in a call that changes something outside it.
struct Effect {
    /// With a number N, in the place of a call: one process has mounted N new file systems.
    static constexpr const char* own_mount = "own-mount-";
    /// In the place of a call: the program has stayed as the parent of one that a snapshot shows.
    static constexpr const char* supervision = "supervision";

    std::string program;
    /// Empty for the run itself.
    std::string call = {};

    auto operator<=>(const Effect&) const = default;
};

struct Events {
    std::vector<Death> deaths = {};
    std::vector<Refusal> refusals = {};
    /// Those of the work, and of the programs that an engine has run to their end in its set-up.
    std::vector<Effect> effects = {};
    /// The host sees nothing in a guest, so these are the lines in which its shell and its programs
    /// have told of a refusal or a death.
    Strings guests_complaints = {};
};

struct Coverage {
    int covered = 0;
    int total = 0;

    [[nodiscard]] int bare() const { return total - covered; }
};

/// What the rig's word on a layer rests on. Only the first two can give `works` or `already`.
enum class Proof {
    /// It was read from every thread.
    read,
    /// A call that it forbids was made, or the code in the sandbox was asked.
    probed,
    /// There is one more filter, whose content the kernel did not show.
    counted,
    /// The route accepted it.
    asserted,
};
STACKRIG_WORDS(Proof, "read probed counted asserted")

/// How the engine's process stands to one setting that is none of the layers.
struct SettingState {
    /// Of several parts of one setting, the last of these that any part has speaks for it.
    enum class Kind {
        /// The engine's root has nothing that the setting would protect.
        nothing_to_protect,
        met,
        unknown,
        missed
    };
    Kind kind = Kind::unknown;
    /// The probes, paths or IDs that show a miss.
    Strings evidence = {};
    Proof proof = Proof::probed;
};
STACKRIG_WORDS(SettingState::Kind, "nothing-to-protect met unknown missed")

struct SettingSeen {
    std::string key;
    /// Whether it binds a unit's processes, and whether only those that stay in its cgroup.
    bool confines = false;
    bool of_cgroup = false;
    /// With no stack, and under it. Both are missing if the rig has no check for the setting.
    std::optional<SettingState> had = {};
    std::optional<SettingState> has = {};
    /// Why nothing can apply it, if that is so.
    std::string impossible = {};
    /// Whether it can open something that neither a snapshot nor the probe would show.
    bool may_loosen = false;
};

/// Where the engine's processes are, seen from the unit that has the settings.
struct UnitReach {
    std::string unit = {};
    /// The cgroup of one that has left the unit's.
    std::string outside = {};
    bool descends = false;
    /// Whether the cgroups could be read at all.
    bool known = false;
};

/// One of the threads that stand to a policy in one way.
struct ThreadFit {
    Fit fit = Fit::unknown;
    Role role = Role::engine;
    /// Its program, if it is a descendant of a command.
    std::string descendant;
    /// What it has of the policy's layer, and what it lacks of the policy.
    std::string carries;
    std::string lacks = {};
};

/// One policy, held against the threads of one sandbox.
struct ReadBack {
    /// Why the host cannot enforce the layer, if it cannot.
    std::string unsupported = {};
    std::vector<ThreadFit> fits = {};
    Coverage threads = {};
    /// Whether the baseline met the policy too, and whether the policy can be seen on top of that.
    bool baseline_met = false;
    bool on_top = false;
    /// For a filter that replaces the engine's own: what that one refused, and this one allows.
    Strings freed_arguments = {};
    Findings findings = {};
    std::vector<SettingSeen> settings = {};
    UnitReach reach = {};
    /// The sources of a file's mounts that would give power over a host, and that this one lacks.
    Strings absent_sources = {};
};

/// One for each policy of a stack, in its order.
using ReadBacks = std::vector<ReadBack>;

/// One run of the workload.
struct Start {
    LifeEvent event = LifeEvent::start;
    End end = End::unprepared;
    /// How it failed, with the engine's last words.
    std::string said = {};
    std::int64_t milliseconds = 0;
    /// Whether the workload's shell began.
    bool reached_shell = false;
    /// Whether the engine process ended after the engine's `stop` step.
    bool stopped = false;
    /// Whether the engine left anything that a later start would find.
    bool left_state = true;
    Seen<Snapshot> snapshot = Gap::not_recorded;
    Seen<Events> events = Gap::not_recorded;
    Seen<ReadBacks> read_back = Gap::not_recorded;
    /// No rule reads it, and results keep it with the trials.
    std::optional<LaunchRecord> transcript = {};

    [[nodiscard]] bool passed() const { return end == End::passed; }
};

enum class Purpose {
    workload,
    probe,
    /// A process that is no engine, to show what the host passes on to everything.
    canary,
    /// The code in the sandbox is asked whether it has one policy.
    question,
    /// The workload runs in the place of the rig's shell.
    without_shell,
    /// Nothing was launched: a process that ran already was read.
    running,
    /// An application runs with no stack, and without the restrictions that its baseline keeps.
    loosened,
};
STACKRIG_WORDS(Purpose, "workload probe canary question without-shell running loosened")

/// The IDs of a stack's placements, each a hash of a policy, its route and its runner.
using StackId = Strings;

/// What the code in a sandbox says of a policy.
struct Reply {
    Fit fit = Fit::unknown;
    bool on_hosts_kernel = false;
};

struct Launch {
    Purpose purpose = Purpose::workload;
    /// The runner of the launch route.
    std::string launcher = {};
    StackId stack = {};
    /// The placement of a question.
    std::string about = {};
    /// Whether the engine was to start again over its old state, if it left any.
    bool restarts = false;
    /// Whether no thread was stopped to read its filters, which can cut a call short.
    bool undisturbed = false;
    /// Those of the sandboxes that ran beside it, its first, and then those over its old state.
    /// They end with the first that fails.
    std::vector<Start> starts = {};
    Seen<ProbeRun> probe = Gap::not_recorded;
    /// For a probe, this has only the settings.
    Seen<ReadBacks> probed_settings = Gap::not_recorded;
    Seen<Reply> reply = Gap::not_recorded;
};

/// What came of a call that a policy forbids, made by a canary with the policy and without.
struct Control {
    enum class Result { bites, does_not_bite, no_probe };
    Result result = Result::does_not_bite;
    std::string call;
    std::string without;
    std::string with;
};
STACKRIG_WORDS(Control::Result, "bites does-not-bite no-probe")

/// What the rules must know of a policy on a route.
struct Placed {
    LayerId layer = LayerId::seccomp;
    std::string route;
    /// Whether the engine is handed the policy, for the code inside its sandbox.
    bool for_sandbox = false;
    /// Whether the policy is in the rig's own form, or else in a container's file, as it stands.
    bool is_own_form = false;
    bool is_users_field = false;
    /// The policy's file, if the host had its label already, so that its text was not tried.
    std::string preloaded = {};
    /// The paths that the probe must look at.
    Strings paths = {};
    /// The probes whose one call the filter forbids, and whether it may do so only for some
    /// arguments.
    Strings forbidden_probes = {};
    bool is_conditional = false;
    /// Whether the rig moves the launch to a cgroup of its own.
    bool moves_cgroup = false;
    /// The map of a user namespace that is put around the launch.
    std::vector<IdRange> launch_map = {};
    /// A folder above the rig's files that the policy's root cannot pass through.
    std::string closed_folder = {};
    std::optional<Control> control = {};
    /// Whether it has a user, a limit or a mount's option that an application's baseline has too.
    bool restricts = false;
};

/// All that was observed of one engine on one host. It only grows.
struct Evidence {
    /// Whether each launch is a single command around the rig's shell.
    bool is_one_shot = false;
    bool is_traced = false;
    bool is_service = false;
    /// Whether the workload can be held back, and so be found and read.
    bool takes_input = false;
    /// Whether the workload is the rig's own, and so stands for any code.
    bool has_default_workload = false;
    /// The layers that the host cannot enforce.
    std::vector<LayerId> host_lacks = {};
    /// For a service: the other units that a stop would stop too.
    Strings dependants = {};
    std::map<std::string, Placed> placed = {};
    /// In the order in which they were made.
    std::vector<Launch> launches = {};
    /// How many launches and starts were added, so that the loss of one shows.
    std::size_t size = 0;

    void add(Launch launch) {
        size += 1 + launch.starts.size();
        launches.push_back(std::move(launch));
    }

    [[nodiscard]] bool is_whole() const {
        std::size_t found = 0;
        for (const Launch& launch : launches) {
            found += 1 + launch.starts.size();
        }
        return found == size;
    }
};

} // namespace stackrig
