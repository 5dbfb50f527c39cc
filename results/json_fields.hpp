#pragma once

#include "results/json.hpp"

#include <nlohmann/json.hpp>

// The keys of each record of a results file.
namespace stackrig {

/// An item of the `exposure` list of a results file, which is one list for all hosts and engines.
struct ExposureRow {
    std::string engine;
    Side from = Side::sandbox;
    ProbeKind kind = ProbeKind::primitive;
    std::string probe;
    Answer before = Answer::unknown;
    std::optional<Answer> after;
    std::optional<std::string> by;
    std::string host;
    int before_errno = 0;
    std::optional<int> after_errno;
    probe::Cause before_cause = probe::Cause::call;
    std::optional<probe::Cause> after_cause;
};

/// Calls `field(key, member)` for each member of a record, so that one list serves both ways.
#define STACKRIG_FIELD(name) field(#name, record.name);
#define STACKRIG_RECORD(Type, ...)                                                                 \
    template <typename Record, typename Field>                                                     \
        requires std::same_as<std::remove_const_t<Record>, Type>                                   \
    void fields(Record& record, Field field) {                                                     \
        NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(STACKRIG_FIELD, __VA_ARGS__))                     \
    }

STACKRIG_RECORD(Coverage, covered, total)
STACKRIG_RECORD(IdRange, inside, outside, count)
STACKRIG_RECORD(RefusedCalls, always, by_argument, arguments, only_allowed)
STACKRIG_RECORD(Posture::Seccomp, mode, filters, refused)
STACKRIG_RECORD(Posture::AppArmor, label, profiles, mode)
STACKRIG_RECORD(Posture::SELinux, context, type, confines)
STACKRIG_RECORD(Posture::UserNs, depth, map, gid_map)
STACKRIG_RECORD(Posture::Capabilities, inheritable, permitted, effective, bounding, ambient)
STACKRIG_RECORD(Posture::Ids, uids, gids, groups)
STACKRIG_RECORD(Posture::Isolation, namespaces, root_directory)
STACKRIG_RECORD(MountGuards, masked, read_only, writable, elsewhere)
STACKRIG_RECORD(MountView, point, source, guards)
STACKRIG_RECORD(DeviceRule, is_block, major, minor, access)
STACKRIG_RECORD(Surroundings, mounts, held_namespaces, descriptors, limits, devices)
STACKRIG_RECORD(Posture, unread, seccomp, apparmor, selinux, user_ns, capabilities, no_new_privs,
                pids_max, ids, own, mounts, has_guest, around, facts, landlock_layers)
STACKRIG_RECORD(ThreadKind, role, program, name, posture, worker, traced)
STACKRIG_RECORD(Difference, aspect, direction, values, programs)
STACKRIG_RECORD(Finding, kind, layer, values)
STACKRIG_RECORD(SparedPolicy, route, policy)
STACKRIG_RECORD(ThreadGroup, count, names, posture, carries)
STACKRIG_RECORD(ProcessRecord, pid, command, threads)
STACKRIG_RECORD(LaunchRecord, purpose, relaunch, runner, commands, passed, ending, output, errors,
                milliseconds, processes, helpers)
STACKRIG_RECORD(Control, result, call, without, with)
STACKRIG_RECORD(Cause, summary, remark, needs, proven, layers, cut_short)
STACKRIG_RECORD(SettingResult, key, outcome, proof, why, detail)
STACKRIG_RECORD(PolicyLine, place, key, text)
STACKRIG_RECORD(Trial, runner, route, policy, policy_files, places, rung, outcome, detail, threads,
                proof, findings, notes, losses, losses_allowed, accepted, postures, settings,
                to_deploy, control, cause, launches, why, unproven, blamed, subject, place, origin)
STACKRIG_RECORD(Cell, engine, layer, applied, threads, effort, label, evidence, engine_only, host,
                reason, posture, inherited, findings, notes, untried_routes, untried_policies,
                spared_policies, why, at_rest, trials)
STACKRIG_RECORD(StackedPolicy, layer, policy, route)
STACKRIG_RECORD(StackRecord, layers, subject, omitted, left_out, postures, milliseconds_without,
                milliseconds_with)
STACKRIG_RECORD(RunningRecord, engine, pid, instance, privileged_mounts, read_only_mounts,
                writable_mounts, device_rules, signatures)
STACKRIG_RECORD(EngineRecord, name, arguments, version, programs, baselines, postures, inherited,
                probe_gaps, stack, running, unmeasured, probed, evidence)
STACKRIG_RECORD(PolicyRecord, layer, name, text, source)
STACKRIG_RECORD(HostRecord, name, os, kernel, lsm, cgroups, systemd, lab, stackrig, command, strict,
                repeat, allow_weaker, accepted, arguments, workload, started, milliseconds,
                launches, launch_milliseconds, engines, policies, warnings)
STACKRIG_RECORD(Inference, engine, layer, label, source, route, policy_file, version, definition)
STACKRIG_RECORD(ExposureRow, engine, from, kind, probe, before, after, by, host, before_errno,
                after_errno, before_cause, after_cause)
STACKRIG_RECORD(Change, engine, layer, text)
STACKRIG_RECORD(ClaimedTotals, engine, primitives, leaks)
STACKRIG_RECORD(Expectation, started, other_changes, uncompared, gone)
STACKRIG_RECORD(Results, hosts, cells, claims, regressions, claimed_totals, expectation, fallbacks)
STACKRIG_RECORD(Removal, how, subject, controls)
STACKRIG_RECORD(Fallback, engine, without, answer, losses, host, detail, hows, accepted, why, ways)

STACKRIG_RECORD(Impairment, kind, name, program, error, detail)
STACKRIG_RECORD(Reason, kind, values, differences, impairments)
STACKRIG_RECORD(Unproven, claim, why)
STACKRIG_RECORD(Subject, stack, launcher, obstacle)
STACKRIG_RECORD(Omission, name, policy, route, other, outcome, why)
STACKRIG_RECORD(Snapshot, threads, in_guest, saw_workload, missed_processes, processes,
                mount_tables, ended, killed)
STACKRIG_RECORD(Death, program, status, kind, ran_program, is_server, command)
STACKRIG_RECORD(Refusal, program, call, error, path, selector, by_filter, file, ignores_setuid, met,
                is_retry)
STACKRIG_RECORD(Effect, program, call)
STACKRIG_RECORD(Events, deaths, refusals, effects, guests_complaints)
STACKRIG_RECORD(SettingState, kind, evidence, proof)
STACKRIG_RECORD(SettingSeen, key, confines, of_cgroup, had, has, impossible, may_loosen)
STACKRIG_RECORD(UnitReach, unit, outside, descends, known)
STACKRIG_RECORD(ThreadFit, fit, role, descendant, carries, lacks)
STACKRIG_RECORD(ReadBack, unsupported, fits, threads, baseline_met, on_top, freed_arguments,
                findings, settings, reach, absent_sources)
STACKRIG_RECORD(Start, event, end, said, milliseconds, reached_shell, stopped, left_state, snapshot,
                events, read_back, transcript)
STACKRIG_RECORD(ProbeRun, sides, gaps, paths, failures, beyond_stand_in, of_container, programs)
STACKRIG_RECORD(Reply, fit, on_hosts_kernel)
STACKRIG_RECORD(Launch, purpose, launcher, stack, about, restarts, undisturbed, starts, probe,
                probed_settings, reply)
STACKRIG_RECORD(Placed, layer, route, for_sandbox, is_own_form, is_users_field, preloaded, paths,
                forbidden_probes, is_conditional, moves_cgroup, launch_map, closed_folder, control,
                restricts)
STACKRIG_RECORD(Evidence, is_one_shot, is_traced, is_service, takes_input, has_default_workload,
                host_lacks, dependants, placed, launches, size)
STACKRIG_RECORD(RunPart, placed, launches, cells)

/// The probes that gave one answer. Most of them give one of a few.
struct AnswerGroup : Observation {
    Strings probes;
};

STACKRIG_RECORD(AnswerGroup, answer, cause, error, syscall, digest, probes)

} // namespace stackrig
