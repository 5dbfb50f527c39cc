#include "tests/support/support.hpp"

#include <fmt/format.h>

#include <csignal>

namespace stackrig::test {
namespace {

Measured check_pod(const std::string& context) {
    const Scratch scratch;
    return measured("check",
                    {"--fields-only", "--cause-time=0", "--policy",
                     scratch.write("pod.yaml", "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n"
                                               "    - name: app\n      securityContext: {" +
                                                   context + "}\n")});
}

std::string cluster_state() {
    return shell("kubectl get namespaces,pods --all-namespaces --output=name; ls /var/lib/kubelet "
                 "| grep seccomp;"
                 "ctr --namespace=k8s.io images list --quiet");
}

} // namespace

TEST_SUITE("cluster") {

    TEST_CASE("[short] a Deployment's filter is read back from its pod, and nothing stays behind") {
        const std::string before = cluster_state();
        const Measured run =
            measured("run", {"--engine=kubernetes", "--layer=seccomp", "--route=pod",
                             "--policy=" SOURCE_FOLDER "/tests/data/deployment.yaml"});
        CHECK_MESSAGE(run.outcomes() == "works", run.view);
        CHECK(run.only().applied == Applied::no);
        CHECK(cluster_state() == before);
        // The rig's pods need no scheduler, but a user's do.
        CHECK(shell("kubectl get nodes --output=jsonpath={.items[*].spec.taints}").empty());
    }

    TEST_CASE("a privileged pod gets none of what it asks for") {
        const Measured run = check_pod(
            "privileged: true, capabilities: {drop: [ALL]}, "
            "seccompProfile: {type: RuntimeDefault}, appArmorProfile: {type: RuntimeDefault}");
        CHECK(run.exit == 1);
        CHECK_MESSAGE(run.outcomes().starts_with("not-landed not-landed not-landed"), run.view);
    }

    TEST_CASE("a pod drops a capability only if it is spelt without CAP_") {
        CHECK(check_pod("capabilities: {drop: [NET_RAW]}").exit == 0);
        const Measured run = check_pod("capabilities: {drop: [CAP_NET_RAW]}");
        CHECK(run.exit == 1);
        CHECK_CONTAINS(run.only().trials.at(0).detail, "write NET_RAW");
    }

    TEST_CASE("a pod's SELinux options do not pass on a node without SELinux") {
        const Measured run = check_pod("seLinuxOptions: {type: container_t}");
        CHECK(run.exit == 1);
        CHECK_MESSAGE(run.outcomes() == "not-landed", run.view);
    }

    TEST_CASE("restore removes the pods of a rig that was killed") {
        const std::string before = cluster_state();
        Child rig(becoming(rig_command({"run", "--engine=kubernetes", "--route=pod"}), {}));
        shell("until kubectl get pods --all-namespaces | grep -q 'stackrig.*Running'; do sleep 1; "
              "done");
        rig.process().signal(SIGKILL);
        REQUIRE(rig.wait(after(Seconds{60})).value().signal == SIGKILL);
        const Finished restore = run_rig({"restore"});
        CHECK_MESSAGE(restore.ok(), restore.err);
        CHECK(cluster_state() == before);
    }

    TEST_CASE(
        "of 20 mixed sandboxes each is listed once, by the DaemonSet too, and a weaker one fails") {
        const Scratch scratch;
        const auto fleet = [](const std::string& step) {
            return shell(fmt::format("sh {0}/tests/guest/fleet.sh {1} {0}/deploy/audit",
                                     SOURCE_FOLDER, step));
        };
        const Strings names = split(fleet("start"), "\n");
        REQUIRE(names.size() == 20);
        const std::string known = scratch / "known.json";
        const std::string here = run_rig({"inspect", "--all", "--filters", "--json", known}).out;
        fleet("deploy");
        const std::string in_pod =
            "kubectl exec --namespace=stackrig-audit daemonset/audit -- sh /audit.sh --filters ";
        shell(in_pod + "--json=- >" + scratch / "node.json");
        for (const std::string& view : {here, run_rig({"merge", scratch / "node.json"}).out}) {
            CHECK_CONTAINS(view, "20 sandboxes");
            for (const std::string& name : names) {
                CHECK_CONTAINS(view, "\n" + name);
            }
        }

        fleet("weaken");
        const Finished there =
            run({{"sh", "-c", in_pod + "--expect /var/lib/stackrig-audit.json"}}, Seconds{600});
        CHECK(there.exit.value().code == 1);
        CHECK_CONTAINS(there.out, "FAILED: 1 of 20: kubernetes default/web-");
        fleet("undeploy");
        const Measured weaker = measured("inspect", {"--all", "--filters", "--expect", known});
        CHECK(weaker.exit == 1);
        CHECK_CONTAINS(weaker.view, "FAILED: 1 of 20: kubernetes default/web-");
    }
}
} // namespace stackrig::test
