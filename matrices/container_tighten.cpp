// Tightens each container of the user's own file.
#include "matrices/check.hpp"
#include "matrices/container_check.hpp"
#include "matrices/container_draft.hpp"
#include "results/grading.hpp"
#include "search/application_account.hpp"

namespace stackrig {
namespace {

int starts_in(const EngineRecord& record) {
    int count = 0;
    for (const Launch& launch : record.evidence.launches) {
        count += launch.purpose == Purpose::canary
                     ? 0
                     : std::max(1, static_cast<int>(launch.starts.size()));
    }
    return count;
}

class FileTightening {
public:
    FileTightening(const Plan& plan, const fs::path& earlier, const fs::path& folder,
                   Tightening& report)
        : plan_(plan), earlier_(earlier), folder_(folder), report_(report), draft_(plan),
          written_(draft_.source()) {}

    MeasureResult run() {
        const Request& request = plan_.request;
        Strings names = request.container.empty() ? containers_of(request.policies) : Strings{};
        names = names.empty() ? Strings{request.container} : names;
        Plan bare = plan_;
        MeasureResult all = with_plan(bare, Measurement::tighten, [&](Rig& rig, Results& results) {
            const Engine& engine = bare.engines.front().engine;
            std::vector<Found> found;
            for (auto name = names.begin(); name != names.end() && !report_.obstacle; ++name) {
                if (auto own = search(rig, engine, *name)) {
                    found.push_back(std::move(*own));
                }
            }
            for (const Found& each : report_.obstacle ? std::vector<Found>{} : found) {
                check_last(rig, each, results);
            }
        });
        if (report_.obstacle || !all.failures.empty()) {
            report_.kept.clear();
            return all;
        }
        fs::create_directories(folder_);
        if (grade_of(all.results) == Grade::passed) {
            write_files();
        }
        return all;
    }

private:
    struct Found {
        std::string name;
        /// With the application as the user's own file has it.
        Engine engine;
        Stack own;
        LeastForApplication least;
    };

    /// A pod is "restricted" only if it starts as the user that it would otherwise become.
    std::unique_ptr<EngineUnderTest> without_root(Rig& rig, EngineUnderTest& target,
                                                  const std::string& name, Hardening& start) const {
        const Application& application = *target.engine().application;
        const Thread first = target.baseline(Runner::direct).runs.front().settled_threads().at(0);
        if (application.form != Origin::Form::pod || first.ids.uids.at(0) == 0 ||
            first.user_ns.depth > 0 || !grants_of(application).empty()) {
            return nullptr;
        }
        start.user = first.ids.uids[0];
        Engine engine = target.engine();
        engine.application = draft_.plan_of(name, {.has_read_only_root = false, .user = start.user})
                                 .engines.front()
                                 .engine.application;
        engine.loosened = engine.application;
        auto other = application_target(rig, engine, {});
        if (other->baseline(Runner::direct).fault) {
            start.user.reset();
            return nullptr;
        }
        return other;
    }

    void take_earlier(Rig& rig, const Application& application, ApplicationBrief& brief) const {
        const std::string stem = fs::path(application.name).filename();
        const fs::path profile = earlier_ / (stem + ".apparmor");
        brief.additions.read(earlier_ / brief.profile.filename(), profile);
        brief.extends = !brief.additions.calls().empty() || !brief.additions.rules().empty();
        for (const Rule& rule : is_present(profile) ? rules_in(brief.own) : std::vector<Rule>{}) {
            if (const auto* named = std::get_if<AppArmorRule>(&rule)) {
                const auto loaded = rig.lsm().provide(
                    AppArmorRule{named->profile, {}, LsmSource{profile, read_input(profile)}});
                if (!loaded) {
                    throw Error("cannot load the earlier profile: " + loaded.error());
                }
            }
        }
        for (const Grant grant : brief.extends ? grants_of(application) : std::set<Grant>{}) {
            if (grant < Grant::no_profile && !grants_of(application).contains(Grant::privilege)) {
                brief.start.grants[grant] = "the earlier result";
            }
        }
    }

    std::optional<Found> search(Rig& rig, Engine engine, const std::string& name) {
        engine.application = draft_.read(name).application;
        const Application& application = *engine.application;
        ApplicationBrief brief = draft_.brief_for(name);
        if (!earlier_.empty()) {
            take_earlier(rig, application, brief);
        }
        Engine hurried = engine;
        hurried.is_searched = true;
        auto target = application_target(rig, hurried, brief.own);
        report_.engine = target->engine().name;
        report_.obstacle = target->available()
                               ? target->baseline(Runner::direct).fault
                               : Reason{Reason::Kind::cannot_try, {target->available().error()}};
        if (report_.obstacle) {
            return std::nullopt;
        }
        if (auto other = without_root(rig, *target, name, brief.start)) {
            report_.launches += std::exchange(target, std::move(other))->launches();
        }
        const auto least = least_for_application(*target, brief, report_);
        report_.launches += target->launches();
        if (!least) {
            return std::nullopt;
        }
        account_for(*target, *least, report_);
        Hardening found = least->hardening;
        draft_.change(name, found);
        if (found.seccomp == brief.profile) {
            profiles_.push_back(
                {brief.profile.filename(), read_input(brief.profile),
                 application.form == Origin::Form::pod
                     ? "a seccomp profile, for /var/lib/kubelet/seccomp on each node"
                     : "a seccomp profile, which the file names"});
            // Podman does not look beside the file.
            found.seccomp = (application.form == Origin::Form::quadlet ? fs::absolute(folder_)
                             : application.form == Origin::Form::pod   ? ""
                                                                       : ".") /
                            brief.profile.filename();
        }
        if (const auto& source = least->apparmor) {
            profiles_.push_back({source->name, source->text,
                                 "an AppArmor profile; copy it into /etc/apparmor.d, and load it "
                                 "with `apparmor_parser --replace`"});
        }
        written_.text = with_hardening(written_, application, found);
        return Found{name, engine, brief.own, *least};
    }

    /// The new file is held against the user's own, whose grants are no loss.
    void check_last(Rig& rig, const Found& found, Results& results) {
        const Plan drafted = draft_.plan_of(found.name);
        const Stack stack = stack_for_application(drafted);
        Engine engine = found.engine;
        if (found.least.hardening.user) {
            engine.loosened = engine.application = drafted.engines.front().engine.application;
        }
        const auto target = application_target(rig, engine, found.own);
        const std::vector<Cell> cells = check_application(*target, drafted, stack);
        append(results.cells, cells);
        HostRecord& host = results.hosts[0];
        append(host.policies, mapped(drafted.policies, policy_record));
        const EngineRecord& record = host.engines.emplace_back(target->finish(cells));
        report_.launches += starts_in(record);
        account_for_openings(found.least, record, report_);
    }

    void write_files() const {
        const auto write = [&](const FileContent& file, fs::perms mode) {
            write_durably(folder_ / file.path, file.content, static_cast<mode_t>(mode));
            report_.written.emplace_back(file.path, file.summary);
        };
        const std::string name = written_.file.filename();
        // The file may hold secrets.
        const fs::perms mode = fs::status(written_.file).permissions();
        write({name, written_.text,
               "your file with the change made, to put in the place of the old one"},
              mode);
        const Finished diff =
            stackrig::run({{"diff", "--unified", "--label=a/" + name, "--label=b/" + name, "--",
                            written_.file, folder_ / name}});
        write({name + ".patch", diff.out, "the same change, for `patch -p1`"}, mode);
        for (const FileContent& profile : profiles_) {
            write(profile, fs::perms{0644});
        }
    }

    const Plan& plan_;
    const fs::path& earlier_;
    const fs::path& folder_;
    Tightening& report_;
    /// These two differ only in where their profiles are.
    ContainerDraft draft_;
    Source written_;
    std::vector<FileContent> profiles_;
};

} // namespace

MeasureResult tighten_containers(const Plan& plan, const fs::path& earlier, const fs::path& folder,
                                 std::optional<Tightening>& found) {
    Tightening report;
    MeasureResult measured = FileTightening(plan, earlier, folder, report).run();
    report.engine = report.obstacle ? report.engine : plan.request.policies.front();
    report.life = {{"a start over its data", ""},
                   {"a start after a crash", "the rig stops a container only cleanly"}};
    found = report;
    return measured;
}

} // namespace stackrig
