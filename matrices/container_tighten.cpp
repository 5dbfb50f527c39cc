// Tightens each container of the user's own file.
#include "layers/capabilities.hpp"
#include "matrices/check.hpp"
#include "matrices/container_check.hpp"
#include "results/grading.hpp"
#include "runners/placement.hpp"
#include "search/application_search.hpp"

namespace stackrig {
namespace {

class FileTightening {
public:
    FileTightening(const Plan& plan, const fs::path& folder, Tightening& report)
        : plan_(plan), folder_(folder), report_(report),
          original_{plan.request.policies.front(), read_input(plan.request.policies.front())},
          tried_(original_), written_(original_) {}

    MeasureResult run() {
        const Request& request = plan_.request;
        Strings names = request.container.empty() ? containers_of(request.policies) : Strings{};
        names = names.empty() ? Strings{request.container} : names;
        MeasureResult all;
        for (const std::string& name : names) {
            Plan bare = plan_;
            all = with_plan(bare, Measurement::tighten, [&](Rig& rig, Results&) {
                search(rig, bare.engines.front().engine, name);
            });
            if (report_.obstacle || !all.failures.empty()) {
                report_.kept.clear();
                return all;
            }
        }
        all = {};
        for (const std::string& name : names) {
            Plan drafted = plan_of(tried_.text, name);
            drafted.arguments = plan_.arguments;
            const MeasureResult checked = check_container(drafted);
            join_results(all.results, checked.results);
            append(all.failures, checked.failures);
            for (const Launch& launch :
                 checked.results.hosts.at(0).engines.empty()
                     ? std::vector<Launch>{}
                     : checked.results.hosts[0].engines[0].evidence.launches) {
                report_.launches += launch.purpose == Purpose::canary
                                        ? 0
                                        : std::max(1, static_cast<int>(launch.starts.size()));
            }
        }
        all.results.hosts.at(0).command = Measurement::tighten;
        fs::create_directories(folder_);
        if (grade_of(all.results) == Grade::passed) {
            write_files();
        }
        return all;
    }

private:
    [[nodiscard]] Plan plan_of(const std::string& text, const std::string& name) const {
        Request request = plan_.request;
        request.container = name;
        request.drafts[original_.file] = text;
        return make_plan(request, PolicyUse::together);
    }

    void require_no_other_capability(const Stack& stack, const Hardening& hardening) const {
        for (const Rule& rule : rules_in(stack)) {
            const auto* drop = std::get_if<CapDropRule>(&rule);
            const Strings others = filtered(
                capability_names(drop == nullptr ? 0 : all_capabilities() & ~drop->dropped),
                [&](const std::string& name) { return !hardening.capabilities.contains(name); });
            if (!others.empty()) {
                throw InputError(
                    original_.file.string() + ":1: a drop-in, another file or PodmanArgs= adds " +
                    first_few(others) +
                    ", where `tighten` cannot take it away; move it into this file's own list");
            }
        }
    }

    /// A pod is "restricted" only if it starts as the user that it would otherwise become.
    std::unique_ptr<EngineUnderTest> without_root(Rig& rig, EngineUnderTest& target,
                                                  const std::string& name, Hardening& start) const {
        const Application& application = *target.engine().application;
        const Thread first = target.baseline(Runner::direct).runs.front().settled_threads().at(0);
        if (application.form != Origin::Form::pod || first.ids.uids.at(0) == 0 ||
            first.user_ns.depth > 0) {
            return nullptr;
        }
        start.user = first.ids.uids[0];
        Hardening user_alone{.has_read_only_root = false, .user = start.user};
        Engine engine =
            plan_of(with_hardening(tried_, application, user_alone), name).engines.front().engine;
        engine.is_searched = true;
        auto other = application_target(rig, engine, {});
        if (other->baseline(Runner::direct).fault) {
            start.user.reset();
            return nullptr;
        }
        return other;
    }

    void search(Rig& rig, Engine engine, const std::string& name) {
        const PolicyFile file =
            load_container(plan_.request.policies, name, {{original_.file, tried_.text}});
        engine.application = file.application;
        engine.is_searched = true;
        const Application& application = *file.application;
        const Stack own =
            file.policies.empty() ? Stack{} : stack_for_application(plan_of(tried_.text, name));
        auto target = application_target(rig, engine, own);
        report_.engine = target->engine().name;
        report_.obstacle = target->available()
                               ? target->baseline(Runner::direct).fault
                               : Reason{Reason::Kind::cannot_try, {target->available().error()}};
        if (report_.obstacle) {
            return;
        }
        Hardening start;
        if (auto other = without_root(rig, *target, name, start)) {
            report_.launches += std::exchange(target, std::move(other))->launches();
        }
        const fs::path profile =
            profiles_.path() / (fs::path(application.name).filename().string() + "-seccomp.json");
        const auto stack_of = [&](const Hardening& hardening) {
            Stack stack = stack_for_application(
                plan_of(with_hardening(tried_, application, hardening), name));
            require_no_other_capability(stack, hardening);
            return stack;
        };
        auto found = least_for_application(*target, own, start, stack_of, profile, report_);
        report_.launches += target->launches();
        if (!found) {
            return;
        }
        tried_.text = with_hardening(tried_, application, *found);
        if (found->seccomp == profile) {
            kept_profiles_.push_back(profile);
            // Podman does not look beside the file.
            found->seccomp =
                (application.form == Origin::Form::quadlet ? fs::absolute(folder_) : ".") /
                profile.filename();
        }
        written_.text = with_hardening(written_, application, *found);
    }

    void write_files() const {
        const auto write = [&](const fs::path& name, const std::string& text,
                               const std::string& summary, fs::perms mode = fs::perms{0644}) {
            write_durably(folder_ / name, text, static_cast<mode_t>(mode));
            report_.written.emplace_back(name, summary);
        };
        const std::string name = original_.file.filename();
        // The file may hold secrets.
        const fs::perms mode = fs::status(original_.file).permissions();
        write(name, written_.text,
              "your file with the change made, to put in the place of the old one", mode);
        const Finished diff =
            stackrig::run({{"diff", "--unified", "--label=a/" + name, "--label=b/" + name, "--",
                            original_.file, folder_ / name}});
        write(name + ".patch", diff.out, "the same change, for `patch -p1`", mode);
        for (const fs::path& profile : kept_profiles_) {
            write(profile.filename(), read_input(profile),
                  "a seccomp profile, which the file names");
        }
    }

    const Plan& plan_;
    const fs::path& folder_;
    Tightening& report_;
    const Source original_;
    /// These two differ only in where their profiles are.
    Source tried_;
    Source written_;
    TemporaryFolder profiles_;
    std::vector<fs::path> kept_profiles_;
};

} // namespace

MeasureResult tighten_containers(const Plan& plan, const fs::path& folder,
                                 std::optional<Tightening>& found) {
    Tightening report;
    MeasureResult measured = FileTightening(plan, folder, report).run();
    report.engine = report.obstacle ? report.engine : plan.request.policies.front();
    report.life = {{"a start over its data", ""},
                   {"a start after a crash", "the rig stops a container only cleanly"}};
    found = report;
    return measured;
}

} // namespace stackrig
