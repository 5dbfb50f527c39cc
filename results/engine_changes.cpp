#include "host/error.hpp"
#include "layers/pairing.hpp"
#include "results/changes.hpp"
#include "results/grading.hpp"

#include <algorithm>

namespace stackrig {
namespace {

using Records = std::vector<const EngineRecord*>;

const RunningRecord& running_of(const EngineRecord& record) {
    static const RunningRecord none;
    return record.running ? *record.running : none;
}

/// This machine's own, if the results have been merged from several and it is among them.
Records expected_records(const Results& expected, const std::string& machine) {
    const auto is_own = [&](const HostRecord& host) { return same_machine(host.name, machine); };
    const bool has_own = std::ranges::any_of(expected.hosts, is_own);
    if (is_audit(expected) && std::ranges::count_if(expected.hosts, is_own) > 1) {
        throw InputError("--expect: the file has several audits of " + machine +
                         "; give the one to expect");
    }
    Records records;
    for (const HostRecord& host : expected.hosts) {
        for (const EngineRecord& record : host.engines) {
            if (!has_own || is_own(host)) {
                records.push_back(&record);
            }
        }
    }
    return records;
}

std::ptrdiff_t words_in_common(const EngineRecord& one, const EngineRecord& other) {
    const Strings own = split(one.name, "/-_.@# ");
    return std::ranges::count_if(split(other.name, "/-_.@# "), [&](const std::string& word) {
        return has(own, word) && word != running_of(one).engine && word != "PID";
    });
}

/// The threads of one role. A sandbox's program may change with its image, and its protection is
/// still to be compared.
ThreadKinds under_one_program(const ThreadKinds& all, Role role) {
    ThreadKinds kinds = filtered(all, [&](const ThreadKind& each) { return each.role == role; });
    for (ThreadKind& kind : kinds) {
        kind.program = "sandbox";
        kind.worker = false;
    }
    return kinds;
}

/// The other processes of a sandbox come and go. So a worker is held to the workers of its program,
/// and any other has lost only what every process had.
Differences differences_in_running(const EngineRecord& before, const EngineRecord& now) {
    ThreadKinds earlier = before.postures;
    for (ThreadKind& kind : earlier) {
        const auto limit = kind.posture.pids_max;
        kind.posture = without_inherited(kind.posture, before.inherited.value_or(Posture{}));
        kind.posture.pids_max = limit;
    }
    Differences all;
    for (const Role role : {Role::engine, Role::helper}) {
        add_all(all, compare_threads({under_one_program(earlier, role)},
                                     under_one_program(now.postures, role))
                         .differences);
    }
    for (Difference& each : all) {
        each.programs.clear();
    }
    for (const ThreadKind& member : now.postures) {
        ThreadKinds peers = filtered(earlier, [&](const ThreadKind& old) {
            return member.worker && old.worker && old.program == member.program;
        });
        std::optional<Differences> common;
        for (const ThreadKind& old : member.role != Role::workload ? ThreadKinds{}
                                     : peers.empty()               ? earlier
                                                                   : peers) {
            const Differences found = compare(old.posture, member.posture);
            common = in_both(common.value_or(found), found);
        }
        for (Difference each : common.value_or(Differences{})) {
            each.programs = {member.program};
            add_all(all, without({each}, all));
        }
    }
    return all;
}

Changes hold_against(const EngineRecord& now, const EngineRecord& before) {
    Changes changes = mount_changes(before, now);
    append(changes, unread_changes(before, now));
    if (before.postures.empty()) {
        changes.push_back({Change::Kind::uncompared, Grade::incomplete});
    }
    for (const Difference& each : differences_in_running(before, now)) {
        if (each.is_loss() || each.direction == Difference::Direction::unknown) {
            changes.push_back({.kind = Change::Kind::posture,
                               .grade = each.is_loss() ? Grade::failed : Grade::incomplete,
                               .difference = each});
        }
    }
    const Grade worst = grade_of(changes);
    std::erase_if(changes, [&](const Change& each) { return each.grade != worst; });
    for (Change& each : changes) {
        each.layer.reset();
        each.peer = before.name == now.name ? "" : before.name;
    }
    return changes;
}

/// For a sandbox whose name is new. `gone` are those that nothing has been paired with.
Changes hold_against_peers(const EngineRecord& now, Records peers,
                           const std::set<const EngineRecord*>& gone) {
    std::erase_if(peers, [&](const EngineRecord* each) {
        return !running_of(now).engine.empty() &&
               running_of(*each).engine != running_of(now).engine;
    });
    const Change uncompared{Change::Kind::uncompared, Grade::incomplete};
    if (peers.empty()) {
        return {uncompared};
    }
    const auto likeness = [&](const EngineRecord* each) {
        return std::pair(words_in_common(now, *each), gone.contains(each));
    };
    const auto most = likeness(std::ranges::max(peers, {}, likeness));
    std::erase_if(peers, [&](const EngineRecord* each) { return likeness(each) != most; });
    std::vector<Changes> each_peer =
        mapped(peers, [&](const EngineRecord* peer) { return hold_against(now, *peer); });
    const auto [best, worst] =
        std::ranges::minmax(each_peer, {}, [](const Changes& each) { return grade_of(each); });
    // One that is like none and replaces none is weaker only if no accepted sandbox is as weak.
    if (most.first == 0 && !most.second) {
        return best.empty() && !worst.empty() ? Changes{uncompared} : best;
    }
    return worst;
}

Grade grade_of_answers(const Exposure& probed, const ProbeAnswer& from, const ProbeAnswer& to) {
    const bool has_stopped = probed.kind == ProbeKind::function && from.answer == Answer::open &&
                             (to.answer == Answer::closed || to.answer == Answer::absent);
    // A call that was kept from the host now succeeds on what may be the host's own object.
    const bool may_have_opened = probed.kind == ProbeKind::host &&
                                 (from.answer == Answer::closed || from.is_hidden()) &&
                                 to.answer == Answer::unknown && to.cause == probe::Cause::foreign;
    if (has_stopped || may_have_opened || has_opened(probed.probe, from, to)) {
        return Grade::failed;
    }
    return to.answer == Answer::unknown ? Grade::incomplete : Grade::passed;
}

} // namespace

Changes mount_changes(const EngineRecord& before, const EngineRecord& after) {
    if (!before.running || !after.running || before.postures.empty() ||
        before.postures[0].posture.around) {
        return {};
    }
    const auto& [old, now] = std::tie(*before.running, *after.running);
    Changes changes{{Change::Kind::new_mounts}, {Change::Kind::now_writable}};
    // One that could be written before is no worse for being read-only now.
    std::ranges::copy_if(now.privileged_mounts, std::back_inserter(changes[0].values),
                         [&earlier = old.privileged_mounts](const std::string& mount) {
                             return !has(earlier, mount) &&
                                    !has(earlier, mount.substr(0, mount.rfind(" (")));
                         });
    // A posture speaks for the root and for the kernel's own mounts.
    std::ranges::copy_if(old.read_only_mounts, std::back_inserter(changes[1].values),
                         [&writable = now.writable_mounts](const std::string& point) {
                             return has(writable, point) && point != "/" &&
                                    !starts_with_any(point + "/", {"/proc/", "/sys/"});
                         });
    std::erase_if(changes, [](const Change& each) { return each.values.empty(); });
    // Its list of devices on cgroup v1 can be read as today's rules are. Of a program it has only
    // the hash, so that is taken to have kept the disks from being written.
    if (const auto& around = after.postures.at(0).posture.around;
        !old.device_rules.empty() && around && around->devices) {
        const std::string list = join(old.device_rules, "\n");
        if (!devices_opened(
                 device_rules_in(contains(list, "program") ? "c *:* rwm\nb *:* rm" : list),
                 *around->devices)
                 .empty()) {
            changes.push_back({Change::Kind::device_rules, Grade::incomplete});
        }
    }
    return changes;
}

Changes changes_in_running(const Results& expected, const HostRecord& now, bool strict,
                           const std::set<std::string>& on_host) {
    const Records before = expected_records(expected, now.name);
    std::map<std::string, const EngineRecord*> by_instance;
    std::multimap<std::string, const EngineRecord*> by_name;
    for (const EngineRecord* each : before) {
        by_instance[running_of(*each).instance] = each;
    }
    std::set<const EngineRecord*> gone(before.begin(), before.end());
    for (const EngineRecord& record : now.engines) {
        if (const auto same = by_instance.find(running_of(record).instance);
            same != by_instance.end()) {
            gone.erase(same->second);
        }
    }
    for (const EngineRecord* each : gone) {
        by_name.emplace(each->name, each);
    }
    Changes changes;
    const auto note = [&](const EngineRecord& record, const Changes& found) {
        for (const Change& each : found) {
            changes.emplace_back(each).engine = record.name;
        }
    };
    Records unpaired;
    for (const EngineRecord& record : now.engines) {
        const auto same = by_instance.find(running_of(record).instance);
        // A name with a number is one of several that share it, and the numbers move.
        const bool is_unique = by_name.count(record.name) == 1 && !contains(record.name, " #") &&
                               !by_name.contains(record.name + " #2");
        if (same != by_instance.end()) {
            note(record, hold_against(record, *same->second));
        } else if (is_unique) {
            note(record, hold_against(record, *by_name.find(record.name)->second));
            gone.erase(by_name.find(record.name)->second);
        } else {
            unpaired.push_back(&record);
        }
    }
    for (const EngineRecord* record : unpaired) {
        note(*record, hold_against_peers(*record, before, gone));
    }
    for (const EngineRecord* each : before) {
        if (gone.contains(each) &&
            std::ranges::any_of(running_of(*each).signatures,
                                [&](const auto& one) { return on_host.contains(one); })) {
            note(*each, {{Change::Kind::unsandboxed}});
        } else if (gone.contains(each)) {
            note(*each, {{Change::Kind::gone, strict ? Grade::incomplete : Grade::passed}});
        }
    }
    return changes;
}

Changes exposure_changes(const HostedEngine& before, const HostedEngine& after) {
    Changes all;
    for (const Exposure& was : before.engine->exposure) {
        if (was.kind != ProbeKind::function && !is_protection(was.probe)) {
            continue;
        }
        const auto found = std::ranges::find_if(after.engine->exposure, [&](const Exposure& each) {
            return each.from == was.from && each.probe == was.probe;
        });
        const Exposure is = found == after.engine->exposure.end() ? Exposure{} : *found;
        const auto add = [&](const ProbeAnswer& from, const ProbeAnswer& to, Change::Kind kind) {
            if (from.answer != to.answer) {
                all.push_back({.kind = kind,
                               .grade = grade_of_answers(was, from, to),
                               .engine = after.engine->name,
                               .host = after.host->name,
                               .values = {word_for(was.kind), was.probe, word_for(was.from),
                                          word_for(from.answer), word_for(to.answer)}});
            }
        };
        if (was.after && is.after) {
            add(was.before, is.before, Change::Kind::probe_at_defaults);
        }
        add(was.last(), is.last(), Change::Kind::probe);
    }
    return all;
}

} // namespace stackrig
