#include "tests/support/parsers.hpp"

#include "engines/engine_file.hpp"
#include "host/audit.hpp"
#include "host/embedded.hpp"
#include "host/error.hpp"
#include "host/journal.hpp"
#include "host/mounts.hpp"
#include "host/process.hpp"
#include "layers/layer.hpp"
#include "policies/containers/hardening.hpp"
#include "policies/containers/readers.hpp"
#include "policies/import.hpp"
#include "policies/policy_file.hpp"
#include "reports/formats.hpp"
#include "reports/reasons.hpp"
#include "reports/terminal.hpp"
#include "results/json.hpp"
#include "results/merge.hpp"
#include "search/usage.hpp"

namespace stackrig::test {
namespace {

Strings shipped_texts(std::string_view folder, std::string_view ending) {
    Strings texts;
    for (const auto& [path, text] : embedded_files()) {
        if (path.starts_with(folder) && path.ends_with(ending)) {
            texts.emplace_back(text);
        }
    }
    return texts;
}

/// A folder that does not exist, so that a relative name in the input finds no file.
const std::string nowhere = "/nonexistent/";

Parser policy_parser(const std::string& name, Strings seeds) {
    const auto read = [name](const std::string& text) {
        for (const Policy& policy : parse_any_policy({nowhere + name, text}).policies) {
            std::ignore = layer(policy.layer()).describe(policy.rule) + policy_table(policy.rule);
            for (const std::string& line :
                 policy.origin.has_unit_lines() ? policy.origin.lines : Strings{}) {
                if (contains(line, "\n") || contains(line, "\r")) {
                    throw std::logic_error("a setting would add a line to the drop-in");
                }
            }
        }
    };
    return {read, std::move(seeds)};
}

/// The tool is not run, so the text stands for what it prints too. It is then changed as by
/// `tighten`.
Parser container_parser(const std::string& name, Strings seeds) {
    const auto read = [name](const std::string& text) {
        const Source source{nowhere + name, text};
        const auto file =
            parse_container_file(source, {name.ends_with(".container") ? text : ""}, {});
        if (file && has(std::array{Origin::Form::compose, Origin::Form::quadlet},
                        file->application->form)) {
            std::ignore = with_hardening(source, *file->application, {.writable = {{"/tmp", "a"}}});
        }
    };
    return {read, std::move(seeds)};
}

void read_and_show_results(const std::string& text) {
    Results parsed = parse_results(text, nowhere + "r.json");
    put_into_words(parsed);
    const Results results = with_disagreements_apart(parsed);
    std::ignore = matrix_view(results, {}) + matrix_view(results, {.verbose = true}) +
                  sarif_view(results) + markdown_view(results) + junit_view(results);
    if (contains(html_view(results), "<script")) {
        throw std::logic_error("text became markup");
    }
}

void read_kernel_text(const std::string& text) {
    parse_stat(text);
    parse_mountinfo(text);
    status_field(text, "CapBnd");
    apparmor_access(text, "p");
    selinux_denials(text, "d_t");
    const Filter filter = filter_from(text);
    is_refused(filter, host_calls().front(), {});
}

const char* const unit_seed = R"([Unit]
Description=x
[Service]
ExecStart=+/bin/x
# comment
SystemCallFilter=@basic-io mount \
  reboot
SystemCallFilter=~read:EPERM @swap:kill
SystemCallErrorNumber=ENOSYS
CapabilityBoundingSet=~CAP_CHOWN kill 7
AppArmorProfile=-a%%b
SELinuxContext=u:r:t:s0
PrivateUsers=identity
NoNewPrivileges=on
TasksMax=15%
ProtectSystem=strict
)";

const char* const profile_seed = R"({"defaultAction": "SCMP_ACT_ERRNO", "defaultErrno": "ENOSYS",
"flags": ["SECCOMP_FILTER_FLAG_LOG"], // comment
"archMap": [{"architecture": "SCMP_ARCH_X86_64", "subArchitectures": ["SCMP_ARCH_X86"]}],
"syscalls": [{"names": ["read", "newer"], "action": "SCMP_ACT_ALLOW", "args": null},
{"name": "clone", "action": "SCMP_ACT_ERRNO", "errnoRet": 1, "includes": {"minKernel": "4.8"},
 "excludes": {"caps": ["CAP_SYS_ADMIN"], "arches": ["s390"]},
 "args": [{"index": 0, "value": 3, "valueTwo": 1, "op": "SCMP_CMP_MASKED_EQ"}]}]})";

const char* const pod_seed = R"(apiVersion: v1
kind: SeccompProfile
metadata: {name: p}
spec: {defaultAction: SCMP_ACT_ALLOW, syscalls: [{names: [mount], action: SCMP_ACT_ERRNO}]}
---
apiVersion: batch/v1
kind: CronJob
spec: {jobTemplate: {spec: {template: {spec: {hostUsers: no, runtimeClassName: a, hostPID: true,
  securityContext: {runAsNonRoot: true, seLinuxOptions: {level: "s0:c1"}, fsGroup: 0x10},
  containers: [{name: a, securityContext: {privileged: true, appArmorProfile: {type: RuntimeDefault},
    seccompProfile: {type: Localhost, localhostProfile: operator/p.json},
    capabilities: {drop: &all [ALL, CAP_KILL], add: *all}}}]}}}}}
)";

const char* const compose_seed = R"(x-a: &a {cap_drop: [ALL], read_only: true}
services:
  web:
    <<: [*a]
    user: 1:2
    pids_limit: 010
    sysctls: {a.b: 1}
    ports: !reset []
    security_opt: [no-new-privileges, "apparmor=a", "label:type:a_t", 'seccomp=unconfined']
)";

const char* const quadlet_seed = R"([X-Container]
Exec=serve "a b"
[Service]
Environment=A=b
ExecStart=/usr/bin/podman run --name systemd-%N --cap-drop all --cap-add chown --pids-limit 5 \
  --user 1:2 -v /a:/b:ro --mount type=bind,src=/c,dst=/d --env "A=${A}\x20" --read-only \
  --security-opt=no-new-privileges --health-cmd '["CMD", "a"]' web:1 serve "a b"
)";

const char* const conf_seed = R"([containers]
default_capabilities = ["KILL", {append = false}]
pids_limit = 5
apparmor_profile = "a"
userns = "auto"
read_only = true
[engine]
runtime = "a"
)";

const char* const config_seed = R"({"ociVersion": "1.0.2", "root": {"readonly": true},
"process": {"user": {"uid": 1}, "noNewPrivileges": true, "capabilities": {"bounding": ["CAP_KILL"]}},
"linux": {"namespaces": [{"type": "user"}, {"type": "pid"}], "resources": {"pids": {"limit": 5}},
"uidMappings": [{"hostID": 5, "containerID": 0, "size": 1}],
"seccomp": {"defaultAction": "SCMP_ACT_ERRNO"}}})";

/// A check that passes, with all its evidence.
std::string judged_results_seed() {
    const Seen<Snapshot> snapshot = Snapshot{.threads = {ThreadKind{}}, .missed_processes = false};
    const Start start{.end = End::passed,
                      .left_state = false,
                      .snapshot = snapshot,
                      .events = Events{},
                      .read_back =
                          ReadBacks{{.fits = {{Fit::satisfies, Role::engine, "", "set"}}}}};
    const ProbeRun probed{{{Side::engine, {{"bpf", {{Answer::closed, probe::Cause::call}}}}}}};
    Results results{.hosts = {HostRecord{}}, .cells = {Cell{}}};
    results.hosts[0].command = Measurement::check;
    results.hosts[0].allow_weaker = true;
    EngineRecord& engine = results.hosts[0].engines.emplace_back();
    engine.name = results.cells[0].engine = "e";
    results.cells[0].trials.emplace_back().subject.stack = {"a"};
    engine.evidence.placed["a"].control = Control{Control::Result::bites, "", "", ""};
    engine.evidence.add({.purpose = Purpose::canary, .starts = {start}});
    for (const StackId& stack : {StackId{}, {}, {}, {"a"}, {}}) {
        engine.evidence.add({.stack = stack, .restarts = true, .starts = {start}});
        engine.evidence.add({.purpose = Purpose::probe, .stack = stack, .probe = probed});
    }
    return to_json_text(results);
}

const char* const results_seed = R"({"format": 1, "hosts": [{"name": "h", "command": "check",
"stackrig": "0.1.0",
"arguments": ["--binary=a=b"], "engines": [{"name": "e"}]}],
"claims": [{"engine": "e", "layer": "seccomp", "label": "pass"}], "regressions": [{"text": "t"}],
"cells": [{"engine": "e", "layer": "seccomp", "host": "h", "applied": "partial", "label": "pass",
"effort": "policy", "trials": [{"outcome": "breaks", "control": {"result": "bites"},
"cause": {"needs": ["<script>"]}, "launches": [{"processes": [{"threads": [{"count": 1}]}]}]}]}]})";

} // namespace

const std::map<std::string, Parser>& parsers() {
    static const std::map<std::string, Parser> all{
        {"unit", policy_parser("a.conf", {unit_seed})},
        {"seccomp", policy_parser("a.json", {profile_seed})},
        {"daemon", policy_parser("daemon.json", {R"({"no-new-privileges": true, "icc": false,
            "userns-remap": "default", "seccomp-profile": "builtin", "runtimes": {"a": [1.5]}})"})},
        {"apparmor", policy_parser("a.apparmor", shipped_texts("policies/", ".apparmor"))},
        {"selinux", policy_parser("a.cil", shipped_texts("policies/", ".cil"))},
        {"pod", policy_parser("a.yaml", {pod_seed})},
        {"compose", container_parser("a.yaml", {compose_seed})},
        {"quadlet", container_parser("a.container", {quadlet_seed})},
        {"containers-conf", policy_parser("containers.conf", {conf_seed})},
        {"oci-config", policy_parser("config.json", {config_seed})},
        {"policy", policy_parser("a.toml", shipped_texts("policies/", ".toml"))},
        {"engine",
         {[](const std::string& text) { parse_engine_file({nowhere + "e.toml", text}, ""); },
          shipped_texts("engines/", ".toml")}},
        {"results", {read_and_show_results, {results_seed, judged_results_seed()}}},
        {"journal",
         {[](const std::string& text) {
              try {
                  undo::describe(parse_step(text, "step"));
              } catch (const Error& error) {
                  throw InputError(nowhere + "step:1: " + error.what());
              }
          },
          {format_step(undo::RestoreFile{"/a", "/b", "c"}), format_step(undo::CleanUp{{"a"}})}}},
        {"kernel",
         {read_kernel_text,
          {"1 (a) b) S 0 1 1 0 -1 4194560 0", "1 2 0:3 / /a\\040b rw - cgroup x rw,pids\n",
           R"(apparmor="DENIED" operation="open" profile="p" name=2F61 requested_mask="rw")",
           "avc:  denied  { read } scontext=u:r:d_t:s0 tcontext=u:r:f_t:s0 tclass=file",
           bytes_of(compile_filter({.calls = {"mount"}}, 0))}}},
    };
    return all;
}

} // namespace stackrig::test
