#include "layers/filter.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/wait.hpp"
#include "layers/newer_syscalls.hpp"
#include "layers/seccomp_profile.hpp"

#include <cstring>
#include <linux/seccomp.h>
#include <memory>
#include <seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace stackrig {
namespace {

void check_seccomp(int result, const std::string& what) {
    if (result < 0 && result != -EEXIST) {
        throw_errno(what, -result);
    }
}

/// Follows every path that a call can take through a filter, knowing its number and architecture
/// and perhaps its arguments. What it cannot work out counts as a way through.
class Walk {
public:
    explicit Walk(const Filter& filter, std::optional<Arguments> arguments = {})
        : filter_(filter), arguments_(arguments) {}

    bool may_allow(const Call& call) { return may_end(call, Answer::allow); }
    bool may_refuse(const Call& call) { return may_end(call, Answer::refuse); }

private:
    /// An agent may do either.
    enum class Answer { allow, refuse, ask_agent };
    using Value = std::optional<std::uint32_t>;
    using State = std::pair<std::size_t, Value>;

    bool may_end(const Call& call, Answer answer) {
        seen_.clear();
        forks_.assign(1, {0, std::nullopt});
        while (!forks_.empty()) {
            const State state = forks_.back();
            forks_.pop_back();
            if (const auto end = follow(call, state); end == answer || end == Answer::ask_agent) {
                return true;
            }
        }
        return false;
    }

    static bool holds(const sock_filter& jump, std::uint32_t value) {
        switch (BPF_OP(jump.code)) {
        case BPF_JEQ:
            return value == jump.k;
        case BPF_JGT:
            return value > jump.k;
        case BPF_JGE:
            return value >= jump.k;
        default:
            return (value & jump.k) != 0;
        }
    }

    [[nodiscard]] Value next_value(const Call& call, const sock_filter& step, Value value) const {
        if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(seccomp_data, nr)) {
            return static_cast<std::uint32_t>(call.number);
        }
        if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(seccomp_data, arch)) {
            return call.audit_arch;
        }
        if (const std::size_t offset = std::size_t{step.k} - offsetof(seccomp_data, args);
            step.code == (BPF_LD | BPF_W | BPF_ABS) && arguments_ &&
            offset <= sizeof(Arguments) - sizeof(std::uint32_t)) {
            std::uint32_t word = 0;
            std::memcpy(&word, reinterpret_cast<const char*>(arguments_->data()) + offset,
                        sizeof word);
            return word;
        }
        if (step.code == (BPF_LD | BPF_IMM)) {
            return step.k;
        }
        if (step.code == (BPF_ALU | BPF_AND | BPF_K) && value) {
            return *value & step.k;
        }
        return std::nullopt;
    }

    /// Nothing if the way forks.
    std::optional<Answer> follow(const Call& call, State state) {
        for (auto [at, value] = state; at < filter_.size(); ++at) {
            const sock_filter& step = filter_[at];
            if (BPF_CLASS(step.code) == BPF_RET) {
                const std::uint32_t action =
                    BPF_RVAL(step.code) == BPF_K ? step.k : value.value_or(SECCOMP_RET_ALLOW);
                if ((action & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_USER_NOTIF) {
                    return Answer::ask_agent;
                }
                return refuses(action) ? Answer::refuse : Answer::allow;
            }
            if (BPF_CLASS(step.code) != BPF_JMP) {
                value = next_value(call, step, value);
            } else if (BPF_OP(step.code) == BPF_JA) {
                at += step.k;
            } else if (value && BPF_SRC(step.code) == BPF_K) {
                at += holds(step, *value) ? step.jt : step.jf;
            } else {
                for (const State& fork :
                     {State{at + 1 + step.jt, value}, {at + 1 + step.jf, value}}) {
                    if (seen_.insert(fork).second) {
                        forks_.push_back(fork);
                    }
                }
                return std::nullopt;
            }
        }
        return Answer::allow;
    }

    const Filter& filter_;
    std::optional<Arguments> arguments_;
    std::vector<State> forks_;
    std::set<State> seen_;
};

/// It leaves out the calls that libseccomp cannot name.
Filter compile_by_name(const SeccompProfile& profile) {
    const std::unique_ptr<void, void (*)(scmp_filter_ctx)> context(seccomp_init(profile.fallback),
                                                                   seccomp_release);
    for (const std::uint32_t arch : profile.architectures) {
        check_seccomp(seccomp_arch_add(context.get(), arch), "start a filter");
    }
    for (const SeccompProfile::Clause& clause : profile.clauses) {
        std::vector<scmp_arg_cmp> tests;
        tests.reserve(clause.tests.size());
        for (const auto& [argument, operation, value, second] : clause.tests) {
            tests.push_back({argument, static_cast<scmp_compare>(operation + 1), value, second});
        }
        for (const std::string& call : clause.calls) {
            throw_if_interrupted();
            // libseccomp takes no rule that says what the fallback does.
            if (clause.action == profile.fallback || !libseccomp_knows(call)) {
                continue;
            }
            check_seccomp(seccomp_rule_add_array(context.get(), clause.action,
                                                 seccomp_syscall_resolve_name(call.c_str()),
                                                 static_cast<unsigned>(tests.size()), tests.data()),
                          "filter " + call);
        }
    }
    const Fd file = memory_file();
    check_seccomp(seccomp_export_bpf(context.get(), file.get()), "compile the filter");
    return filter_from(read_from_start(file));
}

/// What the clauses do to one call, as a program that never looks at its number. libseccomp
/// compiles them for a call that it knows, and the program is then told that it has that one.
Filter compile_for_any_number(SeccompProfile profile, std::uint32_t arch) {
    for (SeccompProfile::Clause& clause : profile.clauses) {
        clause.calls = {reference_call};
    }
    Filter filter = compile_by_name(profile);
    const auto number =
        static_cast<std::uint32_t>(seccomp_syscall_resolve_name_arch(arch, reference_call));
    for (sock_filter& step : filter) {
        if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(seccomp_data, nr)) {
            step = BPF_STMT(BPF_LD | BPF_IMM, number);
        }
    }
    return filter;
}

/// Runs `body`, which must return, for these calls. The others go on to whatever follows.
Filter only_for(std::uint32_t arch, const std::vector<int>& numbers, const Filter& body) {
    const auto jump = [](std::size_t steps) { return static_cast<std::uint8_t>(steps); };
    Filter filter{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, audit_arch_of(arch), 0, jump(numbers.size() + 1)),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
    for (std::size_t left = numbers.size(); const int number : numbers) {
        filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint32_t>(number),
                                  jump(left--), 0));
    }
    filter.push_back(BPF_STMT(BPF_JMP | BPF_JA, static_cast<std::uint32_t>(body.size())));
    append(filter, body);
    return filter;
}

/// The start of a filter, for an architecture's calls that libseccomp cannot name.
Filter compile_by_number(const SeccompProfile& profile, std::uint32_t arch) {
    const std::map<int, std::string> names = newer_calls(arch);
    // Calls that are in the same clauses share their code.
    std::map<std::vector<std::size_t>, std::vector<int>> numbers_by_clauses;
    for (const int number : unnamed_numbers(arch)) {
        std::vector<std::size_t> clauses;
        for (std::size_t i = 0; names.contains(number) && i < profile.clauses.size(); ++i) {
            if (profile.clauses[i].calls.contains(names.at(number))) {
                clauses.push_back(i);
            }
        }
        numbers_by_clauses[clauses].push_back(number);
    }
    Filter filter;
    for (const auto& [clauses, numbers] : numbers_by_clauses) {
        SeccompProfile part{.fallback = profile.fallback, .architectures = profile.architectures};
        for (const std::size_t i : clauses) {
            part.clauses.push_back(profile.clauses[i]);
        }
        if (!clauses.empty()) {
            append(filter, only_for(arch, numbers, compile_for_any_number(part, arch)));
        } else if (refuses(profile.fallback)) {
            // As under systemd and runc, a program that tries a new call can turn to an older one.
            append(filter, only_for(arch, numbers,
                                    {BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)}));
        }
    }
    return filter;
}

} // namespace

Filter compile_filter(const SeccompRule& rule, CapabilitySet held) {
    const SeccompProfile profile = profile_of(for_capabilities(rule, held));
    Filter filter;
    for (const std::uint32_t arch : profile.architectures) {
        append(filter, compile_by_number(profile, arch));
    }
    append(filter, compile_by_name(profile));
    return filter;
}

bool install_filter(const Filter& filter) {
    const sock_fprog program{.len = static_cast<unsigned short>(filter.size()),
                             .filter = const_cast<sock_filter*>(filter.data())};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0;
}

CallSet refused_by(const Filter& filter) {
    CallSet refused;
    Walk walk(filter);
    for (std::size_t i = 0; const Call& call : host_calls()) {
        refused[i++] = !walk.may_allow(call);
    }
    return refused;
}

bool is_refused(const Filter& filter, const Call& call, const Arguments& arguments) {
    return !Walk(filter, arguments).may_allow(call);
}

CallSet refused_by_any(const SeenFilters& filters) {
    CallSet all;
    for (const auto& each : filters) {
        all |= each->refused;
    }
    return all;
}

CallSet guarded_by_any(const SeenFilters& filters) {
    CallSet guarded;
    for (const auto& each : filters) {
        Walk walk(each->program);
        for (std::size_t i = 0; i < host_calls().size(); ++i) {
            guarded[i] = guarded[i] || each->refused[i] || walk.may_refuse(host_calls()[i]);
        }
    }
    return guarded;
}

std::string bytes_of(const Filter& filter) {
    return {reinterpret_cast<const char*>(filter.data()), filter.size() * sizeof(sock_filter)};
}

Filter filter_from(std::string_view bytes) {
    Filter filter(bytes.size() / sizeof(sock_filter));
    if (!filter.empty()) {
        std::memcpy(filter.data(), bytes.data(), filter.size() * sizeof(sock_filter));
    }
    return filter;
}

} // namespace stackrig
