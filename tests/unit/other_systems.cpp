#include "layers/capabilities.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
TEST_SUITE("unit") {

    TEST_CASE("other systems: the capabilities that an old libcap-ng cannot name have names") {
        constexpr CapabilitySet last_four = CapabilitySet{0xf} << 37U;
        CHECK(join(capability_names(last_four), " ") ==
              "CAP_AUDIT_READ CAP_PERFMON CAP_BPF CAP_CHECKPOINT_RESTORE");
        CHECK(capability_named("bpf") == capability_bit(39));
    }
}
} // namespace stackrig::test
