#include "host/library.hpp"
#include "host/lsm.hpp"
#include "policies/policy_file.hpp"
#include "search/general_labels.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

/// The kernel's decision on a question such as "a_t b_t file read".
bool kernel_allows(const std::string& question) {
    const Strings words = split(question);
    const auto context = [](const std::string& type) {
        const std::string process = "system_u:system_r:" + type + ":s0";
        return selinux_context_is_valid(process) ? process : "system_u:object_r:" + type + ":s0";
    };
    const security_class_t kind = STACKRIG_SELINUX(string_to_security_class)(words.at(2).c_str());
    const access_vector_t wanted = STACKRIG_SELINUX(string_to_av_perm)(kind, words.at(3).c_str());
    av_decision decision{};
    REQUIRE_MESSAGE(wanted != 0, question);
    REQUIRE_MESSAGE(STACKRIG_SELINUX(security_compute_av_flags_raw)(context(words[0]).c_str(),
                                                                    context(words[1]).c_str(), kind,
                                                                    wanted, &decision) == 0,
                    question);
    return (decision.allowed & wanted) != 0;
}

} // namespace

TEST_SUITE("selinux") {

    TEST_CASE("a host's engines and services may enter the rig's domains, which still confine") {
        const Scratch scratch;
        // The two launchers have the attributes that Fedora gives to its own.
        install_selinux_module(scratch.write(
            "stand_ins.cil",
            shipped_selinux_module().text + source_of(learned_domain("stackrig_x", {}))->text + R"(
            (type runtime_t) (type service_t) (type other_t)
            (typeattribute stand_in) (typeattributeset stand_in (runtime_t service_t other_t))
            (typeattributeset domain (stand_in)) (roletype system_r stand_in)
            (typeattribute container_runtime_domain)
            (typeattributeset container_runtime_domain (runtime_t))
            (typeattributeset unconfined_domain_type (service_t)))"));
        for (const std::string name : {"base", "engine", "strict", "x"}) {
            const auto allows = [&](const std::string& question) {
                return kernel_allows(replace_all(question, "@", "stackrig_" + name + "_t"));
            };
            INFO(name);
            CHECK(allows("runtime_t @ process transition"));
            CHECK(allows("service_t @ process2 nnp_transition"));
            CHECK_FALSE(allows("other_t @ process transition"));
            CHECK_FALSE(allows("@ security_t security setenforce"));
            for (const char* usual :
                 {"@ @ io_uring sqpoll", "@ @ vsock_socket create",
                  "@ node_t icmp_socket node_bind", "@ @ netlink_generic_socket create"}) {
                CHECK_MESSAGE(allows(usual) == (name != "x"), usual);
            }
            for (const char* building :
                 {"@ @ perf_event open", "@ @ process ptrace", "@ tmpfs_t filesystem mount"}) {
                CHECK_MESSAGE(allows(building) == (name == "base" || name == "engine"), building);
            }
            for (const char* unconfined :
                 {"@ shadow_t file read", "@ init_t system start", "@ init_t process transition",
                  "@ @ capability sys_module", "@ @ bluetooth_socket create"}) {
                CHECK_MESSAGE(allows(unconfined) == (name == "base"), unconfined);
            }
        }
        remove_selinux_module("stand_ins");
    }

    TEST_CASE("what the rig hands to systemd and to a sandbox has a label that they may open") {
        const Scratch scratch;
        const std::string engine = scratch.write("e.toml", R"(
            [commands]
            run = ["sh", "-c", "stat -c %C $0/bin/busybox | grep -q :container_file_t: && exec \"$@\"",
                   "{rootfs}", "{workload}"]
            [process]
            comm = "sh")");
        const std::string gate = "test $(stat -Lc %C /proc/self/fd/0) = $(stat -c %C /run/systemd)";
        for (Strings arguments : {Strings{"--engine", engine}, Strings{"--", "sh", "-c", gate}}) {
            arguments.insert(arguments.begin(), {"--layer=no-new-privs", "--runner=systemd"});
            const Measured run = measured("run", arguments);
            CHECK_MESSAGE(run.outcomes() == "works", run.view);
        }
    }
}
} // namespace stackrig::test
