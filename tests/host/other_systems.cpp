#include "engines/rootfs.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
TEST_SUITE("host") {

    TEST_CASE("other systems: a busybox that is not static brings its libraries into the root") {
        // The two packages of busybox conflict, so another program stands in for the dynamic one.
        const Scratch scratch;
        make_rootfs(scratch / "root", "echo");
        CHECK(is_present(scratch / "root/lib64"));
        CHECK(shell("chroot " + scratch / "root" + " /bin/busybox it runs") == "it runs\n");
    }
}
} // namespace stackrig::test
