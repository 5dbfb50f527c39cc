#include "matrices/measurement.hpp"

#include "host/child.hpp"
#include "host/error.hpp"
#include "host/identity.hpp"
#include "matrices/checkpoint.hpp"
#include "matrices/earned_label.hpp"
#include "matrices/engine_group.hpp"
#include "results/grading.hpp"
#include "results/json.hpp"
#include "runners/placement.hpp"
#include "trials/engine_under_test.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <list>

namespace stackrig {
namespace {

bool is_of_lsm(const CellPlan* cell) {
    return cell->layer == LayerId::selinux || cell->layer == LayerId::apparmor;
}

/// The search for such a cause changes the LSM's policy or its logging for the whole host.
bool changes_lsm(const GroupMember& member) {
    return std::ranges::any_of(member.cells, is_of_lsm) &&
           member.target->rig().options().cause_time > Milliseconds::zero();
}

/// Measures in a process of its own, since forking launches and threads do not mix.
class Worker {
public:
    Worker(const GroupMember& member)
        : target_(*member.target), has_lsm_(changes_lsm(member)),
          child_([&] { return work(member); }, SIGTERM) {}

    [[nodiscard]] int fd() const { return child_.process().fd(); }

    [[nodiscard]] bool has_lsm() const { return has_lsm_; }

    /// False while it works.
    bool hand_in(std::vector<Cell>& cells) {
        const auto exit = child_.wait(Clock::now());
        if (!exit) {
            return false;
        }
        // A child that a signal stops exits as a shell does.
        if (constexpr int signal_base = 128; exit->code > signal_base) {
            throw Interrupted(exit->code - signal_base);
        }
        if (!exit->ok()) {
            throw Error("one of the jobs failed with " + exit->text());
        }
        const RunPart part = parse_run_part(read_from_start(file_));
        target_.take_in(part);
        append(cells, part.cells);
        return true;
    }

private:
    [[nodiscard]] int work(const GroupMember& member) const {
        target_.rig().allow_for_other_jobs();
        const Evidence& evidence = target_.evidence();
        const auto known = std::ssize(evidence.launches);
        std::vector<Cell> cells = measure_group({member});
        GroupMember own = member;
        std::erase_if(own.cells, is_of_lsm);
        earn_labels({own}, cells);
        const RunPart part{
            evidence.placed, {evidence.launches.begin() + known, evidence.launches.end()}, cells};
        return write_all(file_.get(), to_json_text(part)) ? 0 : 1;
    }

    EngineUnderTest& target_;
    bool has_lsm_;
    Fd file_ = memory_file();
    Child child_;
};

/// Does once, before any job forks, what they all need: loading, controls and baselines. Returns
/// how long a launch takes.
std::int64_t prepare(const GroupMember& member) {
    EngineUnderTest& target = *member.target;
    std::int64_t milliseconds = 0;
    for (const CellPlan* cell : member.cells) {
        open_cell(target, *cell);
        for (const Candidates& candidates : cell->routes) {
            for (const Placement& placement : candidates) {
                if (target.can_try(placement)) {
                    const Runner launcher = target.launcher_for({placement});
                    const Baseline& baseline = target.baseline(launcher);
                    milliseconds = baseline.fault ? 0 : baseline.runs.front().milliseconds;
                    target.ask(target.subject_of({}, launcher), target.standard());
                    target.rig().control(placement.policy);
                }
            }
        }
    }
    return milliseconds;
}

/// A change to SELinux's policy reaches every launch. One to AppArmor's reaches only those that
/// ask for a profile.
bool must_run_alone(const GroupMember& one) {
    return changes_lsm(one) &&
           (one.cells.front()->layer == LayerId::selinux || !one.target->engine().concurrent);
}

/// Measures the members' cells in up to `jobs` processes at once, and earns their labels. None may
/// have a host-wide route.
std::vector<Cell> measure_side_by_side(const EngineGroup& members, std::size_t jobs) {
    // The slowest go first, so that the jobs end together.
    std::multimap<std::int64_t, GroupMember, std::greater<>> tasks;
    EngineGroup alone;
    for (const GroupMember& member : members) {
        const std::int64_t launch = prepare(member);
        GroupMember together{{}, member.target};
        for (const CellPlan* cell : member.cells) {
            if (must_run_alone({{cell}, member.target})) {
                alone.push_back({{cell}, member.target});
            } else if (member.target->engine().concurrent) {
                tasks.emplace(launch, GroupMember{{cell}, member.target});
            } else {
                together.cells.push_back(cell);
            }
        }
        if (!together.cells.empty()) {
            tasks.emplace(launch * std::ssize(together.cells), together);
        }
    }
    std::vector<Cell> cells;
    std::list<Worker> workers;
    while (!tasks.empty() || !workers.empty()) {
        for (auto next = tasks.begin(); next != tasks.end() && workers.size() < jobs;) {
            if (changes_lsm(next->second) && std::ranges::any_of(workers, &Worker::has_lsm)) {
                ++next;
                continue;
            }
            workers.emplace_back(next->second);
            next = tasks.erase(next);
        }
        std::vector<int> fds = mapped(workers, &Worker::fd);
        wait_readable(fds, after(Seconds{60}));
        workers.remove_if([&](Worker& worker) { return worker.hand_in(cells); });
    }
    append(cells, measure_group(alone));
    // Earning a label takes a search for the cause, whatever the time for one.
    for (GroupMember member : members) {
        std::erase_if(member.cells, std::not_fn(is_of_lsm));
        earn_labels({member}, cells);
    }
    return cells;
}

std::vector<Cell> measure_in_turn(const EngineGroup& group) {
    std::vector<Cell> cells = measure_group(group);
    earn_labels(group, cells);
    return cells;
}

void note_deployment(const GroupMember& member, Cell& cell) {
    const Trial* answer = answering_trial(cell);
    const auto plan = std::ranges::find(member.cells, cell.layer.id, &CellPlan::layer);
    if (answer == nullptr || plan == member.cells.end()) {
        return;
    }
    if (const auto placement = placement_of(*member.target, **plan, *answer)) {
        Strings& lines = cell.trials.at(answer - cell.trials.data()).to_deploy;
        try {
            lines = deployment_lines(*placement, member.target->oci_spec());
        } catch (const Error& error) {
            // A daemon's file may have changed since the trial, whose verdict still stands.
            lines = {"not known: " + printable(error.what())};
        }
    }
}

/// Finishes each engine's record. No job runs meanwhile.
void settle(const EngineGroup& group, std::vector<Cell> cells, const Plan& plan, Results& results) {
    for (const GroupMember& member : group) {
        EngineUnderTest& target = *member.target;
        std::vector<Cell> own;
        for (Cell& cell : cells) {
            if (cell.engine == target.engine().name) {
                conclude(cell);
                note_deployment(member, cell);
                own.push_back(cell);
            }
        }
        std::optional<StackRecord> stack;
        if (target.available() && !target.baseline(target.launcher_for({})).fault) {
            if (plan.request.stacks) {
                stack = measure_working_stack(member, own);
            } else {
                note_exposure(target, {});
            }
        }
        results.hosts.at(0).engines.push_back(target.finish(own, stack));
    }
    std::ranges::move(cells, std::back_inserter(results.cells));
}

void measure_with(Rig& rig, const Plan& plan, Results& results) {
    const Checkpoint checkpoint(plan, "");
    std::list<EngineUnderTest> targets;
    const auto jobs =
        plan.request.jobs > 0 ? static_cast<std::size_t>(plan.request.jobs) : usable_cores();
    EngineGroup side_by_side;
    EngineGroup in_turn;
    EngineGroup sharing;
    for (const EnginePlan& each : plan.engines) {
        GroupMember member{{}, &targets.emplace_back(rig, each.engine, each.launcher)};
        checkpoint.attach(*member.target);
        for (const CellPlan& cell : each.cells) {
            member.cells.push_back(&cell);
        }
        if (each.engine.has_host_wide_route() || each.engine.image) {
            sharing.push_back(member);
        } else {
            // Unasked, only an engine that is known to share nothing runs beside another.
            (jobs > 1 && (plan.request.jobs > 0 || each.engine.concurrent) ? side_by_side : in_turn)
                .push_back(member);
        }
    }
    settle(side_by_side, measure_side_by_side(side_by_side, jobs), plan, results);
    for (const GroupMember& member : in_turn) {
        settle({member}, measure_in_turn({member}), plan, results);
    }
    // What touches host-wide state runs with nothing beside it.
    settle(sharing, measure_in_turn(sharing), plan, results);
    checkpoint.discard();
}

} // namespace

MeasureResult measure(Plan plan) {
    MeasureResult measured = with_plan(plan, Measurement::run, [&](Rig& rig, Results& results) {
        measure_with(rig, plan, results);
    });
    put_in_order(measured.results, engine_names(plan));
    return measured;
}

} // namespace stackrig
