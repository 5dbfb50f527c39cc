#pragma once

#include "layers/rule.hpp"

namespace stackrig {

/// A filter with more to it than one list and one action, as Docker's profiles have.
struct SeccompProfile {
    struct Test {
        /// In the order of libseccomp's comparisons, which start at 1.
        static inline const Strings operator_names{
            "SCMP_CMP_NE", "SCMP_CMP_LT", "SCMP_CMP_LE",       "SCMP_CMP_EQ",
            "SCMP_CMP_GE", "SCMP_CMP_GT", "SCMP_CMP_MASKED_EQ"};
        unsigned argument = 0;
        std::size_t operation = 0;
        /// For a masked comparison, the mask and then the value.
        std::uint64_t value = 0;
        std::uint64_t second = 0;

        /// That the argument, under the mask, is `wanted`.
        static Test masked(unsigned argument, std::uint64_t mask, std::uint64_t wanted) {
            return {argument, operator_names.size() - 1, mask, wanted};
        }
    };

    struct Clause {
        Syscalls calls;
        /// As the kernel takes it.
        std::uint32_t action = 0;
        /// All must hold.
        std::vector<Test> tests = {};
        /// It holds for a process with all of the first, and none of the second.
        CapabilitySet with_all = 0;
        CapabilitySet with_none = 0;
        /// For the reviewer of a profile that the rig writes.
        std::string comment = {};
        /// For one of the alternatives that engines make of several tests of one argument: all
        /// those tests.
        std::vector<Test> as_written = {};

        [[nodiscard]] bool is_conditional() const {
            return !tests.empty() || with_all != 0 || with_none != 0;
        }
    };

    std::uint32_t fallback = 0;
    /// libseccomp's tokens. A call of any other architecture is killed.
    std::vector<std::uint32_t> architectures;
    std::vector<Clause> clauses = {};
    Strings flags = {};
    /// The operator's own JSON, for an engine that works the conditions out itself.
    std::string text = {};
};

/// Whether the kernel keeps a call from running under this action. With no tracer, a traced call
/// fails with ENOSYS, and a thread whose filters the rig could read has none. An agent that is
/// notified may let the call run.
bool refuses(std::uint32_t action);
/// Whether the rule may answer the call with SCMP_ACT_TRACE, which any other filter's errno hides.
bool leaves_to_a_tracer(const SeccompRule& rule, const std::string& call);

/// The rule's profile, or one that says what its list does.
SeccompProfile profile_of(const SeccompRule& rule);
SeccompRule rule_for(SeccompProfile profile);

/// The rule as it holds for a process with this bounding set.
SeccompRule for_capabilities(const SeccompRule& rule, CapabilitySet held);

} // namespace stackrig
