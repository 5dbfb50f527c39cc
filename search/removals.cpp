#include "search/removals.hpp"

#include "engines/binaries.hpp"
#include "host/progress.hpp"
#include "layers/capabilities.hpp"
#include "layers/seccomp_profile.hpp"
#include "trials/covered_files.hpp"

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>

namespace stackrig {
namespace {

using Clauses = std::vector<SeccompProfile::Clause>;

struct NamespaceKind {
    const char* name;
    const char* link;
    std::uint64_t flag;
    /// The others are tried only where the sandbox has one.
    bool is_always_tried;
};

constexpr std::array<NamespaceKind, 7> namespace_kinds{
    {{"user-namespaces", "user", CLONE_NEWUSER, true},
     {"mount-namespaces", "mnt", CLONE_NEWNS, true},
     {"network-namespaces", "net", CLONE_NEWNET, true},
     {"pid-namespaces", "pid", CLONE_NEWPID, false},
     {"ipc-namespaces", "ipc", CLONE_NEWIPC, false},
     {"uts-namespaces", "uts", CLONE_NEWUTS, false},
     {"cgroup-namespaces", "cgroup", CLONE_NEWCGROUP, false}}};

std::uint32_t failing_with(int error) {
    return SECCOMP_RET_ERRNO | static_cast<std::uint32_t>(error);
}

/// No filter can read clone3's flags, so a host that checks those turns programs to clone.
Clauses without_clone3() {
    return {{{"clone3"}, failing_with(ENOSYS)}};
}

Clauses without_namespace(std::uint64_t flag, int error) {
    Clauses clauses = without_clone3();
    clauses.push_back(
        {{"clone", "unshare"}, failing_with(error), {SeccompProfile::Test::masked(0, flag, flag)}});
    clauses.push_back(
        {{"setns"}, failing_with(error), {SeccompProfile::Test::masked(1, flag, flag)}});
    return clauses;
}

Clauses without_seccomp(int error) {
    // prctl itself is never missing.
    return {{{"seccomp"}, failing_with(error)},
            {{"prctl"},
             failing_with(error == ENOSYS ? EINVAL : error),
             {SeccompProfile::Test::masked(0, UINT32_MAX, PR_SET_SECCOMP)}}};
}

Clauses without_landlock(int error) {
    return {{{"landlock_add_rule", "landlock_create_ruleset", "landlock_restrict_self"},
             failing_with(error)}};
}

class Removals {
public:
    explicit Removals(EngineUnderTest& target) : target_(target) {}

    std::vector<Fallback> run() {
        obstacle_ = !target_.available()
                        ? Reason{Reason::Kind::cannot_try, {printable(target_.available().error())}}
                    : !target_.engine().has_launch_route() ? Reason{Reason::Kind::beyond_reach}
                                                           : target_.baseline(Runner::direct).fault;
        control_ = subject_for(filter_of(without_clone3()));
        const bool can_tell = holds(ask(control_, control_standard(target_.standard())));
        add_features();
        if (can_tell) {
            add_programs();
            add_capabilities();
            collect();
        }
        return all_;
    }

private:
    static Rule filter_of(Clauses clauses) {
        return rule_for({SECCOMP_RET_ALLOW, host_architectures(), std::move(clauses)});
    }

    Subject subject_for(const Rule& rule) {
        return obstacle_ ? Subject{{}, {}, obstacle_}
                         : target_.subject_of({{{"removal", rule}, launch_route()}});
    }

    Subject subject_for(const Covers& covers) {
        if (obstacle_) {
            return {{}, {}, obstacle_};
        }
        const fs::path folder = target_.rig().folder() / ("covers-" + random_hex(8));
        const auto& link = covered_.try_emplace(covers, covers, folder).first->second.link();
        return link ? subject_for(SettingsRule{{}, *link})
                    : Subject{{}, {}, Reason{Reason::Kind::cannot_try, {printable(link.error())}}};
    }

    Verdict ask(const Subject& subject, const Standard& standard) {
        return target_.ask(subject, standard).verdicts.front();
    }

    void add(const std::string& without, const std::vector<Removal>& ways) {
        Fallback& fallback = all_.emplace_back();
        fallback.engine = target_.engine().name;
        fallback.without = without;
        fallback.ways = ways;
        for (Removal& way : fallback.ways) {
            way.controls.insert(way.controls.begin(), control_);
            target_.kept_stacks.insert(way.subject.stack);
            for (const Subject& control : way.controls) {
                target_.kept_stacks.insert(control.stack);
            }
        }
    }

    std::vector<Removal> filtered_ways(std::initializer_list<int> errors,
                                       const std::function<Clauses(int)>& clauses_for) {
        return mapped(errors, [&](int error) {
            return Removal{strerrorname_np(error), subject_for(filter_of(clauses_for(error)))};
        });
    }

    bool has_own(const char* link) {
        const auto is_own = [&](const ThreadKind& each) {
            return each.posture.own && has(each.posture.own->namespaces, link);
        };
        return !obstacle_ &&
               std::ranges::any_of(target_.baseline(Runner::direct).runs.at(0).kinds(), is_own);
    }

    /// Hosts turn a feature off by a sysctl, which an engine may read before it meets that refusal.
    std::vector<Removal> switched_off(const fs::path& sysctl, const Removal& refusal) {
        if (!is_present("/proc/sys" / sysctl)) {
            return {};
        }
        const Subject cover = subject_for(Covers{.zeroed = "/proc/sys" / sysctl});
        Subject both = cover.obstacle ? cover : refusal.subject;
        append(both.stack, cover.stack);
        return {{sysctl.filename().string() + "=0", both, {subject_for(Covers{})}}};
    }

    /// The errors are those of a filter or an LSM, of a kernel that was built without the feature,
    /// and of one that has it switched off.
    void add_features() {
        const Subject usual = subject_for(Covers{});
        for (const NamespaceKind& kind : namespace_kinds) {
            if (kind.is_always_tried || has_own(kind.link)) {
                std::vector<Removal> ways = filtered_ways({EPERM, EINVAL, ENOSPC}, [&](int error) {
                    return without_namespace(kind.flag, error);
                });
                append(ways,
                       switched_off(std::string("user/max_") + kind.link + "_namespaces", ways[2]));
                if (kind.flag == CLONE_NEWUSER) {
                    append(ways, switched_off("kernel/unprivileged_userns_clone", ways[0]));
                }
                add(kind.name, ways);
            }
        }
        add("seccomp", filtered_ways({EPERM, ENOSYS, EINVAL}, without_seccomp));
        add("landlock", filtered_ways({EPERM, ENOSYS, EOPNOTSUPP}, without_landlock));
        add("cgroups", {{"no mount", subject_for(Covers{Covers::Cgroups::missing}), {usual}},
                        {"EROFS", subject_for(Covers{Covers::Cgroups::read_only}), {usual}}});
    }

    /// The program that a command runs in its sandbox, which is the shortest command that ends it.
    std::string payload() {
        const Strings& words = target_.engine().run;
        const Attempt& run = target_.baseline(Runner::direct).runs.at(0);
        for (auto word = words.end(); word != words.begin();) {
            if (run.at_exec.contains(join(Strings(--word, words.end()), " "))) {
                return fs::path(*word).filename();
            }
        }
        return {};
    }

    /// Where the host has a file that the sandbox has at that path. Empty if no mount shows that.
    fs::path source_of(const std::string& path) {
        for (const ThreadKind& each : target_.baseline(Runner::direct).runs.at(0).kinds()) {
            const MountView* view =
                each.posture.around ? view_showing(path, each.posture.around->mounts) : nullptr;
            if (view != nullptr && !view->source.empty() && view->source != view->point) {
                return rebased(path, view->point, view->source);
            }
        }
        return {};
    }

    /// The programs that every launch has run, but for the first and the workload's own.
    std::map<std::string, Covers> helpers() {
        const Engine& engine = target_.engine();
        const std::vector<Attempt>& runs = target_.baseline(Runner::direct).runs;
        const fs::path first = engine.launch().at(0);
        std::map<std::string, Covers> all;
        for (const fs::path path : runs.at(0).helpers) {
            const std::string name = path.filename();
            const fs::path source = source_of(path);
            const auto has_it = [&](const Attempt& each) { return each.helpers.contains(path); };
            if (has(Strings{first.filename(), "sh", payload()}, name) ||
                (engine.shape == Engine::Shape::command && !is_present(path) &&
                 !is_present(source)) ||
                starts_with_any(path.native(), {"/proc/", "/dev/"}) ||
                !std::ranges::all_of(runs, has_it)) {
                continue;
            }
            all[name].program = name;
            // The engine would find any other of that name on its PATH.
            for (const fs::path directory :
                 with(split(environment_variable("PATH") + ":/usr/sbin:/sbin", ":"),
                      {fs::absolute(path).parent_path(), source.parent_path(),
                       engine.given_programs})) {
                if (!directory.empty() && is_present(directory / name)) {
                    all[name].directories.insert(fs::canonical(directory));
                }
            }
        }
        return all;
    }

    void add_programs() {
        for (const auto& [name, covers] : helpers()) {
            const Subject out_of_reach{
                {},
                {},
                Reason{Reason::Kind::cannot_try,
                       {"the rig finds no file of the host's for it, to hide"}}};
            add(name, {{"a missing file",
                        covers.directories.empty() ? out_of_reach : subject_for(covers),
                        {subject_for(Covers{.directories = covers.directories})}}});
        }
    }

    Subject without_capabilities(const Strings& names) {
        CapabilitySet set = 0;
        for (const std::string& name : names) {
            set |= capability_named(name).value();
        }
        return subject_for(CapDropRule{set, set});
    }

    /// Those whose loss, each by itself, only the probe shows. A probe takes long, so it goes by
    /// halves.
    Strings opening_among(const Strings& names, const Standard& standard) {
        if (names.empty() || holds(ask(without_capabilities(names), standard))) {
            return {};
        }
        const auto middle = names.begin() + (std::ssize(names) / 2);
        return names.size() == 1 ? names
                                 : with(opening_among({names.begin(), middle}, standard),
                                        opening_among({middle, names.end()}, standard));
    }

    void add_capabilities() {
        progress(target_.engine().name + ": finding the capabilities that it uses");
        Standard standard = removal_standard(target_.standard(), "capabilities");
        standard.confirm = Standard::Confirm::nothing;
        Standard unprobed = standard;
        std::erase(unprobed.claims, Claim::exposure);
        // Each goes alone, since to drop the others too would do the engine's own work for it.
        Strings rest = capability_names(own_bounding_set());
        const Strings used = filtered(rest, [&](const std::string& name) {
            return !holds(ask(without_capabilities({name}), unprobed));
        });
        std::erase_if(rest, [&](const std::string& name) { return has(used, name); });
        for (const std::string& name : with(used, opening_among(rest, standard))) {
            add(name, {{"EPERM", without_capabilities({name})}});
        }
    }

    /// Side by side, so that one launch with no stack confirms all the refusals.
    void collect() {
        progress(target_.engine().name + ": taking each thing away");
        std::vector<Inquiry> inquiries;
        for (const Fallback& each : all_) {
            for (const Removal& way : each.ways) {
                for (const Subject& control : way.controls) {
                    ask(control, control_standard(target_.standard()));
                }
                inquiries.push_back(
                    {&target_, way.subject, removal_standard(target_.standard(), each.without)});
            }
        }
        collect_for(inquiries);
    }

    EngineUnderTest& target_;
    std::optional<Reason> obstacle_;
    /// It shows that what is put around the launch reaches the engine's process.
    Subject control_;
    std::map<Covers, CoveredFiles> covered_;
    std::vector<Fallback> all_;
};

} // namespace

std::vector<Fallback> try_removals(EngineUnderTest& target) {
    return Removals(target).run();
}

} // namespace stackrig
