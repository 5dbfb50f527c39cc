// What tighten writes for real services, installed by its own steps and put through everyday
// events.
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

/// A result that is installed as INSTALL.txt says, and rolled back with this object.
class Deployment {
public:
    Deployment(const std::string& unit, const std::string& workload, Strings flags = {}) {
        fs::current_path("/");
        shell("systemctl start " + unit);
        append(flags, {"--unit", unit, "--workload", workload, "--out", scratch_ / "out"});
        const Measured found = measured("tighten", flags);
        view = join(split(found.view), " ");
        REQUIRE_MESSAGE(found.exit == 0, found.view);
    }
    ~Deployment() { run({{"sh", "-c", step("To roll it back")}}, Seconds{300}); }
    Deployment(const Deployment&) = delete;
    Deployment& operator=(const Deployment&) = delete;

    /// The commands under a heading.
    [[nodiscard]] std::string step(const std::string& heading) const {
        const std::string text = read_input(scratch_ / "out/INSTALL.txt");
        const std::size_t start = text.find("\n\n    ", text.find(heading));
        return fmt::format("set -e; cd {}\n{}", scratch_ / "out",
                           text.substr(start, text.find("\n\n", start + 1) - start));
    }

    [[nodiscard]] int restarts() const {
        const Strings words = split(view);
        return parse_number<int>(*std::prev(std::ranges::find(words, "restarts."))).value();
    }

    std::string view;

private:
    Scratch scratch_;
};

double exposure_score(const std::string& unit) {
    return std::stod(shell("systemd-analyze security " + unit +
                           R"( | sed -n 's/.*exposure level for [^ ]*: \([0-9.]*\).*/\1/p')"));
}

} // namespace

TEST_SUITE("apparmor") {

    TEST_CASE("a service's own filter that kills is kept, as one that refuses") {
        const Scratch scratch;
        const std::string own = scratch.write("a.conf", "[Service]\nSystemCallFilter=~mincore\n");
        const Deployment nginx("nginx", "curl -sf localhost", {"--layer=seccomp", "--policy", own});
        CHECK_CONTAINS(nginx.view, "deny mincore (EPERM): your own");
    }

    TEST_CASE("what a unit and its package declare is kept, and inspect verifies the drop-in") {
        shell(
            R"(printf '[Service]\nType=exec\nExecStart=/bin/sleep infinity\nDeviceAllow=char-rtc rw\n' >/etc/systemd/system/clerk.service
            printf '/var/log/ledger/*.log {\nmissingok\n}\n' >/etc/logrotate.d/clerk; systemctl daemon-reload)");
        const Deployment clerk("clerk", "true");
        CHECK_CONTAINS(clerk.view, "its unit allows /dev/rtc*");
        CHECK_CONTAINS(clerk.view, "systemd-analyze an exposure of 9.");
        const std::string drop_in = "/etc/systemd/system/clerk.service.d/clerk.service.conf";
        shell(clerk.step("To roll it out gently") + "\n" + clerk.step("To enforce it"));
        CHECK_CONTAINS(read_input(drop_in), "ReadWritePaths=-/var/log/ledger");
        const Scratch scratch;
        const Strings inspect{"--unit=clerk", "--filters", "--policy",
                              scratch.write("a.conf", read_input(drop_in))};
        const Measured held = measured("inspect", inspect);
        CHECK_MESSAGE(held.exit == 0, held.view);
        shell("sed -i /^ProtectSystem=/d " + drop_in +
              "; systemctl daemon-reload; systemctl restart clerk");
        CHECK(measured("inspect", inspect).exit == 1);
    }

    TEST_CASE("the stack for nginx outlasts a reload, new files, an upgrade and a larger machine") {
        const std::string works = "curl -fs localhost";
        const Deployment nginx("nginx", works);
        INFO(nginx.view);
        CHECK(nginx.restarts() <= 60);
        shell(nginx.step("To roll it out gently") + "\n" + works);
        shell(nginx.step("To enforce it") + "\n" + works);
        CHECK(exposure_score("nginx") <= 2.5);
        CHECK_CONTAINS(shell(nginx.step("To verify")), "stackrig-nginx (enforce)");
        shell(R"(set -e; : >/var/log/nginx/error.log
            systemctl reload nginx
            echo second >/var/www/html/second.html; curl -fs localhost/second.html
            cd /usr/lib/x86_64-linux-gnu; cp libz.so.1 libz.so.1.99; ln -sf libz.so.1.99 libz.so.1
            systemctl restart nginx
            sed -i.old 's/^worker_processes.*/worker_processes 16;/' /etc/nginx/nginx.conf
            systemctl stop nginx; rm -r /var/lib/nginx/*; systemctl start nginx
            timeout 60 sh -c 'until [ $(pgrep -c nginx) = 17 ]; do sleep 1; done'
            mv /etc/nginx/nginx.conf.old /etc/nginx/nginx.conf; curl -fs localhost
            [ -d /var/lib/nginx/body ]; ! grep -i 'fail\|denied' /var/log/nginx/error.log)");
        shell("echo secret >/srv/secret; ln -s /srv/secret /var/www/html/link");
        CHECK(shell("curl -so /dev/null -w '%{http_code}' localhost/link") == "403");
    }

    TEST_CASE("neither tighten nor its steps replace or remove an operator's own drop-in") {
        const Scratch scratch;
        const fs::path own = "/etc/systemd/system/nginx.service.d/nginx.service.conf";
        const std::string text = "[Service]\nMemoryMax=200M\n";
        {
            const Deployment nginx("nginx", "true", {"--layer=no-new-privs"});
            fs::create_directories(own.parent_path());
            write_durably(own, text);
            CHECK_CONTAINS(run({{"sh", "-c", nginx.step("To enforce it")}}).err, "rename it first");
        }
        CHECK(read_input(own) == text);
        CHECK_CONTAINS(
            run_rig({"tighten", "--unit=nginx", "--workload=true", "--out", scratch / "out"}).err,
            own.string() + ":1: the result would replace");
        fs::remove_all(own.parent_path());
    }

    TEST_CASE("under the stack for Redis, it saves, and restarts with its data") {
        {
            const Deployment redis("redis-server", "redis-cli ping | grep PONG");
            INFO(redis.view);
            shell(redis.step("To enforce it"));
            CHECK(shell("redis-cli set a b; redis-cli save; redis-cli config set appendonly yes") ==
                  "OK\nOK\nOK\n");
            shell("timeout 60 sh -c 'until ls /var/lib/redis/appendonlydir/*.manifest; do sleep 1; "
                  "done'");
            CHECK(shell("systemctl restart redis-server; redis-cli get a") == "b\n");
        }
        shell("systemctl stop redis-server");
    }
}

TEST_SUITE("packages") {

    TEST_CASE("unbound keeps its socket's group, and can make its trust anchor anew") {
        const Deployment unbound("unbound", "unbound-control status");
        CHECK(shell(unbound.step("To enforce it") + R"(
            systemctl stop unbound; rm /var/lib/unbound/*; systemctl start unbound
            stat -c %G /run/unbound.ctl; ls /var/lib/unbound)") == "unbound\nroot.key\n");
    }

    TEST_CASE("chrony keeps the clock that its unit allows") {
        const Deployment chrony("chrony", "chronyc tracking");
        CHECK_CONTAINS(shell(chrony.step("To enforce it") + R"(
            sed -i 's,^rtcsync,rtcfile /var/lib/chrony/rtc,' /etc/chrony/chrony.conf
            systemctl restart chrony; chronyc rtcdata)"),
                       "RTC ref time");
    }

    TEST_CASE("MariaDB can keep a log where its package would, under a short profile") {
        const Deployment mariadb("mariadb", "mariadb -e 'select 1'");
        CHECK_CONTAINS(shell(mariadb.step("To enforce it") + R"(
            install -d -o mysql /var/log/mysql
            printf '[mysqld]\nlog_bin=/var/log/mysql/bin\n' >/etc/mysql/conf.d/log.cnf
            systemctl restart mariadb; mariadb -e 'show binary logs')"),
                       "bin.000001");
        CHECK(std::stoi(shell("grep -c ',$' /etc/apparmor.d/stackrig-mariadb")) <= 60);
    }
}

TEST_SUITE("daemons") {

    TEST_CASE("tighten leaves dockerd the capabilities for work that a launch does not show") {
        const Scratch scratch;
        const Measured found =
            measured("tighten", {"--engine=docker-privileged", "--layer=cap-drop",
                                 "--route=docker.service", "--out", scratch / "out"});
        REQUIRE_MESSAGE(found.exit == 0, found.view);
        const std::string drop_in = read_input(scratch / "out/docker.service.conf");
        CHECK_CONTAINS(drop_in, "CapabilityBoundingSet=~");
        CHECK_CONTAINS(drop_in, "CAP_SYS_MODULE");
        CHECK_FALSE(contains(drop_in, "CAP_FOWNER"));
    }
}

TEST_SUITE("selinux") {

    TEST_CASE("a learned domain runs nginx, and refuses a file of a type that it did not learn") {
        const Deployment nginx("nginx", "curl -fs localhost", {"--layer=selinux"});
        shell(nginx.step("To enforce it") + "\ncurl -fs localhost; systemctl reload nginx");
        CHECK_CONTAINS(shell("getenforce; ps -o label= -C nginx"),
                       "Enforcing\nsystem_u:system_r:stackrig_nginx_t:s0");
        shell("echo secret >/var/www/html/secret");
        const std::string status = "curl -so /dev/null -w '%{http_code}' localhost/secret";
        CHECK(shell(status) == "200");
        // Debian's site answers so for a file that nginx may not even stat.
        CHECK(shell("chcon -t user_home_t /var/www/html/secret; " + status) == "404");
        CHECK_CONTAINS(read_input("/var/log/nginx/error.log"), "Permission denied");
    }
}
} // namespace stackrig::test
