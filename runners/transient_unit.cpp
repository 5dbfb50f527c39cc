#include "engines/unit_export.hpp"
#include "host/bus.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/lsm.hpp"
#include "host/progress.hpp"
#include "host/systemd.hpp"
#include "runners/launch.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// An operator's lines as a drop-in of a transient unit, for as long as this lives. No D-Bus
/// property takes a line of a unit file.
class TransientDropIn : Uncopyable {
public:
    TransientDropIn(const std::string& unit, const Strings& lines)
        : file_(runtime_units / (unit + ".d") / "policy.conf") {
        fs::create_directory(file_.parent_path());
        create_file(file_, drop_in_text(unit, {{}, lines}));
    }
    ~TransientDropIn() {
        std::error_code ignored;
        fs::remove_all(file_.parent_path(), ignored);
    }

    [[nodiscard]] const fs::path& file() const { return file_; }

private:
    fs::path file_;
};

enum class Start { as_asked, in_own_folder, in_mounted_folder };

std::vector<Property> properties_for(Start start, const LaunchPlan& launch) {
    const fs::path& directory =
        start == Start::as_asked ? launch.command.directory : launch.scratch;
    std::vector<Property> properties{{"WorkingDirectory", directory.string()}};
    if (start == Start::in_mounted_folder) {
        // The root file system and the guest's kernel are beside the launch's folder.
        properties.push_back({"BindPaths", property::BindMount{launch.scratch.parent_path()}});
    }
    return properties;
}

/// systemd alone knows what some settings hide, so it is asked with a unit that does nothing.
bool can_start(Start start, const LaunchPlan& launch, const Strings& lines) {
    Systemd& systemd = Systemd::connection();
    const std::string unit = launch.id + "-" + random_hex(4) + ".service";
    const TransientDropIn drop_in(unit, lines);
    std::vector<Property> properties = properties_for(start, launch);
    properties.push_back({"Type", std::string("oneshot")});
    properties.push_back({"ExecStartEx", property::Exec{"/bin/true", {"true"}}});
    const Systemd::Job job = systemd.start_transient(unit, properties);
    const Deadline deadline = after(Seconds{60});
    while (!systemd.result_of(job) && wait_readable({systemd.fd()}, deadline)) {
    }
    const int status = systemd.main_exit(unit).value_or(Exit{}).code;
    systemd.discard(unit);
    return status != Systemd::chdir_status;
}

Start choose_start(const LaunchPlan& launch, const Strings& lines) {
    for (const Start start : {Start::as_asked, Start::in_own_folder, Start::in_mounted_folder}) {
        if (can_start(start, launch, lines)) {
            return start;
        }
    }
    // The launch itself will fail, and name the directory.
    return Start::as_asked;
}

/// Where a transient unit is to start. An operator's settings may hide the directory that the rig
/// would choose, as PrivateTmp= hides /tmp, which says nothing about the engine. The launch then
/// starts in its own folder, which is mounted into the unit if that is hidden too.
std::vector<Property> directory_properties(const LaunchPlan& launch) {
    // These cannot hide a directory, and a search varies them at every launch.
    static const Strings harmless{"SystemCall",       "CapabilityBoundingSet=", "NoNewPrivileges=",
                                  "AppArmorProfile=", "SELinuxContext=",        "TasksMax="};
    Strings lines = launch.lines;
    std::erase_if(lines, [](const std::string& line) { return starts_with_any(line, harmless); });
    if (lines.empty() || launch.scratch.empty()) {
        return properties_for(Start::as_asked, launch);
    }
    static std::map<std::pair<fs::path, Strings>, Start> chosen;
    const fs::path& asked = launch.command.directory;
    const bool is_own = asked == launch.scratch;
    const std::pair key{is_own ? asked.parent_path() : asked, lines};
    if (!chosen.contains(key)) {
        const Start start = choose_start(launch, lines);
        static std::set<fs::path> said;
        if (start != Start::as_asked && !is_own && said.insert(asked).second) {
            announce("stackrig: warning: the unit's settings hide the working directory " +
                     asked.string() + ", so under them the command starts in an empty one");
        }
        chosen[key] = start;
    }
    return properties_for(chosen[key], launch);
}

/// Any user can read a unit's `Environment`, but not the files that it names.
fs::path write_secrets(const LaunchPlan& launch) {
    std::string text;
    for (const std::string& secret : launch.command.secrets) {
        const std::size_t value = secret.find('=') + 1;
        text += secret.substr(0, value) + '"' +
                replace_all(replace_all(secret.substr(value), "\\", "\\\\"), "\"", "\\\"") + "\"\n";
    }
    fs::path file = launch.scratch / "secrets";
    create_file(file, text, 0600);
    label_for_systemd(file);
    return file;
}

std::vector<Property> properties_of(const LaunchPlan& launch) {
    const Strings& words = launch.command.words;
    const auto lifetime = std::chrono::microseconds(launch.lifetime).count();
    std::vector<Property> properties{
        {"Description", std::string("stackrig trial")},
        {"ExecStartEx", property::Exec{find_program(words[0]).value_or(words[0]), words}},
        // The job ends at the exec, which tells a failed set-up from a command that fails.
        {"Type", std::string("exec")},
        // A start command's children must outlive it, and its status must stay to be read.
        {"RemainAfterExit", true},
        {"RuntimeMaxUSec", static_cast<std::uint64_t>(lifetime)},
        {"KillSignal", std::int32_t{SIGKILL}},
        {"IgnoreSIGPIPE", false},
        {"LimitCORE", std::uint64_t{0}},
        {"LimitCORESoft", std::uint64_t{0}},

        {"Environment", launch.command.environment},
    };
    for (const auto& [name, fd] : {std::pair{"StandardInputFileDescriptor", launch.streams.in},
                                   {"StandardOutputFileDescriptor", launch.streams.out},
                                   {"StandardErrorFileDescriptor", launch.streams.err}}) {
        if (fd >= 0) {
            properties.push_back({name, property::Descriptor{fd}});
        }
    }
    if (launch.user && !Systemd::connection().is_a_users()) {
        properties.push_back({"User", launch.user->name});
    }
    if (!launch.group_id.empty()) {
        properties.push_back({"Slice", launch.group_id + ".slice"});
    }
    for (const Rule& rule : launch.rules) {
        append(properties, unit_properties(rule));
    }
    return properties;
}

class UnitLaunch final : public Running {
public:
    explicit UnitLaunch(const LaunchPlan& launch)
        : unit_(launch.id + ".service"),
          directory_fix_(
              launch.command.directory == launch.scratch
                  ? "; set STACKRIG_STATE_DIR to a directory that the unit's settings leave open"
                  : "; run the rig from a directory that the unit's settings leave open") {
        std::vector<Property> properties = properties_of(launch);
        if (!launch.command.secrets.empty()) {
            properties.push_back(
                {"EnvironmentFiles",
                 property::RequiredFile{scratch_files_.emplace_back(write_secrets(launch))}});
        }
        // systemd's child opens its input before it execs, and a FIFO holds it there.
        const fs::path gate = launch.scratch / "gate";
        if (launch.before_exec) {
            if (mkfifo(gate.c_str(), 0600) != 0) {
                throw_errno("make " + gate.string());
            }
            scratch_files_.push_back(gate);
            if (launch.user && lchown(gate.c_str(), launch.user->uid, launch.user->gid) != 0) {
                throw_errno("hand over " + gate.string());
            }
            label_for_systemd(gate);
            properties.push_back({"StandardInputFile", gate.string()});
        }
        try {
            append(properties, directory_properties(launch));
            if (!launch.lines.empty()) {
                drop_in_.emplace(unit_, launch.lines);
            }
            job_ = systemd_.start_transient(unit_, properties);
            if (drop_in_ && !has(systemd_.related_units(unit_, "DropInPaths"), drop_in_->file())) {
                throw Error("this systemd reads no drop-in for a transient unit; use --unit");
            }
        } catch (const Error& error) {
            ending_ = Ending{.exit = {}, .set_up = because(error.what())};
            return;
        }
        if (launch.before_exec) {
            pass_gate(launch, gate);
        }
    }

    UnitLaunch(const UnitLaunch&) = delete;
    UnitLaunch& operator=(const UnitLaunch&) = delete;

    ~UnitLaunch() override {
        const SignalBlocker blocker;
        std::error_code ignored;
        drop_in_.reset();
        for (const fs::path& file : scratch_files_) {
            fs::remove(file, ignored);
        }
        try {
            systemd_.discard(unit_);
        } catch (const Error&) {
            // The journal's sweep tries again at the end of the run, and reports a failure.
            return;
        }
    }

    std::optional<Ending> ending() override {
        const auto result = ending_ ? std::nullopt : systemd_.result_of(job_);
        if (!result || (main_ && main_->alive())) {
            return ending_;
        }
        // Waiting on the process spares a round trip for each of systemd's announcements.
        main_ = systemd_.main_process(unit_);
        if (const auto exit = systemd_.main_exit(unit_)) {
            // A command may exit with systemd's numbers by itself, but then its job is done.
            ending_ = Ending{*exit};
            if (!result->ok()) {
                ending_->set_up =
                    systemd_.check_set_up(unit_).map_error([&](const std::string& why) {
                        return exit->code == Systemd::chdir_status ? why + directory_fix_ : why;
                    });
                ending_->executed = ending_->set_up ? systemd_.check_exec(unit_) : Expected<>();
            }
        } else if (!result->ok()) {
            ending_ = Ending{.exit = {},
                             .set_up = because("systemd's job ended as '" + result->word + "'")};
        }
        if (main_ && !main_->alive()) {
            main_.reset();
        }
        return ending_;
    }

    [[nodiscard]] int fd() const override {
        if (ending_) {
            return -1;
        }
        return main_ ? main_->fd() : systemd_.fd();
    }

private:
    void pass_gate(const LaunchPlan& launch, const fs::path& gate) {
        const Deadline deadline = after(Seconds{60});
        std::optional<Process> child;
        wait_until([&] { return (child = systemd_.main_process(unit_)) || ending(); }, deadline);
        if (!child) {
            return;
        }
        // systemd may name its child before that has finished becoming the executor, and a tracer
        // would take that exec for the command's. Once it sleeps, the next exec is the right one.
        wait_until(
            [&] {
                return !child->alive() ||
                       status_field(child->read("status"), "State").starts_with('S');
            },
            deadline);
        try {
            launch.before_exec(child->pid());
        } catch (const Error&) {
            // Some steps of the set-up come before the gate, and their failure says more than this.
            if (!wait_readable({child->fd()}, after(Seconds{1}))) {
                throw;
            }
            wait_until([&] { return ending().has_value(); }, deadline);
            return;
        }
        // The FIFO opens for writing once the child waits at its other end.
        const auto opened = [&] {
            return Fd(open(gate.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC)) || !child->alive();
        };
        wait_until(opened, deadline);
    }

    Systemd& systemd_ = Systemd::connection();
    std::string unit_;
    std::string directory_fix_;
    std::optional<TransientDropIn> drop_in_;
    /// They must not pass for state that the engine has left in its folder.
    std::vector<fs::path> scratch_files_;
    Systemd::Job job_;
    std::optional<Process> main_;
    std::optional<Ending> ending_;
};

} // namespace

std::unique_ptr<Running> launch_as_unit(const LaunchPlan& launch) {
    return std::make_unique<UnitLaunch>(launch);
}

} // namespace stackrig
