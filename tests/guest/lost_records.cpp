#include "host/audit.hpp"
#include "layers/filter.hpp"
#include "tests/support/support.hpp"

#include <linux/audit.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace stackrig::test {
namespace {

/// For the whole guest, in records a second. 0 is no limit.
void limit_audit_rate(std::uint32_t rate) {
    struct {
        nlmsghdr header;
        audit_status status;
    } request{};
    request.header.nlmsg_len = sizeof request;
    request.header.nlmsg_type = AUDIT_SET;
    request.header.nlmsg_flags = NLM_F_REQUEST;
    request.status.mask = AUDIT_STATUS_RATE_LIMIT;
    request.status.rate_limit = rate;
    const Fd control(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_AUDIT));
    CHECK(send(control.get(), &request, sizeof request, 0) > 0);
}

} // namespace

TEST_SUITE("apparmor") {

    TEST_CASE("audit records that the kernel drops are known to be lost") {
        REQUIRE(is_present("/etc/stackrig-lab"));
        const Filter filter =
            compile_filter({.calls = {"getppid"}, .action = SeccompRule::Action::log}, 0);
        limit_audit_rate(2);
        AuditStream stream;
        Child child([&] {
            const bool installed = install_filter(filter);
            for (int i = 0; i < 30; ++i) {
                syscall(SYS_getppid);
            }
            return installed ? 0 : 1;
        });
        const auto exit = child.wait(after(Seconds{60}));
        const AuditRecords read = stream.drain();
        limit_audit_rate(0);
        CHECK(exit.value().ok());
        CHECK(read.records.size() < 30);
        CHECK(read.lost);
    }
}
} // namespace stackrig::test
