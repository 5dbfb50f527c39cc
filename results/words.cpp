#include "results/results.hpp"

namespace stackrig {

#define STACKRIG_WORDS(Enum, text)                                                                 \
    template <>                                                                                    \
    const Strings& words_for<Enum>() {                                                             \
        static const Strings words = split(text);                                                  \
        return words;                                                                              \
    }

STACKRIG_WORDS(
    Outcome,
    "works already not-landed breaks hangs rejected inconclusive skipped weakens unverified")
STACKRIG_WORDS(Applied, "yes partial no unknown")
STACKRIG_WORDS(Effort, "trivial policy redeploy not-exposed engine-blocks")
STACKRIG_WORDS(
    Label,
    "pass stack-trivial stack-policy stack-redeploy not-exposed engine-blocks skipped inconclusive")
STACKRIG_WORDS(Basis, "measured inferred")
STACKRIG_WORDS(Measurement, "inspect run check tighten probe")
STACKRIG_WORDS(Control::Result, "bites does-not-bite no-probe")
STACKRIG_WORDS(Proof, "read probed counted asserted")
STACKRIG_WORDS(
    Finding::Kind,
    "host-root capabilities-in-namespace side-effect label-replaced helper-lacks "
    "unpaired-threads io-uring-open engine-alone no-control exit-status-only label-preloaded "
    "first-launches-only stop-not-tried other-lsm tried-without unverified "
    "other-calls-open entry-32bit-open had-to-allow still-open not-probed launch-only at-rest")
STACKRIG_WORDS(LayerId, join(layer_names, " ") + " " + name_of(LayerId::settings))
STACKRIG_WORDS(Role, "engine workload helper")
STACKRIG_WORDS(Posture::AppArmor::Mode, "enforce kill mixed other")
STACKRIG_WORDS(
    Difference::Aspect,
    "bounding-set held-capabilities syscalls argument-checks arguments filters apparmor "
    "selinux pids-max uid gid id-map namespaces guarded-paths no-new-privs root-directory guest "
    "sandbox-probes engine-probes")
STACKRIG_WORDS(Difference::Direction, "lost gained changed")

} // namespace stackrig
