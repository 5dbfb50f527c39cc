#include "host/error.hpp"
#include "host/identity.hpp"
#include "host/wait.hpp"
#include "layers/capabilities.hpp"
#include "layers/seccomp_profile.hpp"
#include "layers/syscalls.hpp"
#include "policies/document.hpp"
#include "policies/import.hpp"
#include "policies/oci_names.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

using Clause = SeccompProfile::Clause;

/// JSON has no comments, so people keep them in keys.
void allow_profile_keys(const Node& table, const Strings& keys) {
    for (const Node& member : table.members()) {
        const std::string& key = member.key();
        if (!has(keys, key) && !contains(lower_case(key), "comment") && !key.starts_with('$') &&
            !key.starts_with('_') && !key.starts_with("//")) {
            member.fail(unknown_name("key", key, keys));
        }
    }
}

Strings strings_at(const Node& table, std::string_view key) {
    const Node* list = table.find(key);
    return list == nullptr ? Strings{} : list->strings();
}

/// For words that a runtime skips or refuses, if it does not know them.
Strings choices_at(const Node& table, std::string_view key, std::string_view kind,
                   const Strings& valid) {
    Strings chosen = distinct(table.items_at(key),
                              [&](const Node& item) { return valid[item.choice(kind, valid)]; });
    return chosen;
}

const Strings& seccomp_architectures() {
    static const Strings names = split(replace_all(
        " X86 X86_64 X32 ARM AARCH64 LOONGARCH64 M68K MIPS MIPS64 MIPS64N32 MIPSEL MIPSEL64 "
        "MIPSEL64N32 PPC PPC64 PPC64LE S390 S390X PARISC PARISC64 RISCV64 SH SHEB",
        " ", " SCMP_ARCH_"));
    return names;
}

/// `keys` are those of the action, of its errno as a number, and as Podman's name.
std::uint32_t profile_action(const Node& table, const std::array<const char*, 3>& keys,
                             Strings& warnings) {
    Strings names;
    for (const auto& [name, action] : oci_actions) {
        names.push_back(name);
    }
    const std::uint32_t action = oci_actions[table.at(keys[0]).choice("action", names)].second;
    if (action != SECCOMP_RET_ERRNO && action != SECCOMP_RET_TRACE) {
        return action;
    }
    constexpr int highest_errno = 4094;
    const Node* given = table.find(keys[1]);
    const std::int64_t dockers = given == nullptr ? EPERM : given->integer(0, highest_errno);
    std::int64_t number = dockers;
    if (const Node* name = table.find(keys[2]); name != nullptr && !name->is_blank()) {
        number = errno_named(name->text()).value_or(parse_number<int>(name->text()).value_or(-1));
        if (number < 0 || number > highest_errno) {
            name->fail("'" + name->text() + "' is no errno; write one such as EPERM");
        }
        if (given != nullptr && number != dockers) {
            warnings.push_back(fmt::format("{}: Podman and the rig take '{}', but Docker takes "
                                           "'{}', which differs; make the two agree",
                                           name->place(), keys[2], keys[1]));
        }
    }
    return action | static_cast<std::uint32_t>(number);
}

std::vector<std::uint32_t> profile_architectures(const Node& root) {
    Strings listed = choices_at(root, "architectures", "architecture", seccomp_architectures());
    const std::uint32_t native = host_architectures().front();
    for (const Node& entry : root.items_at("archMap")) {
        allow_profile_keys(entry, {"architecture", "subArchitectures"});
        if (!root.items_at("architectures").empty()) {
            entry.fail("Docker takes either 'architectures' or 'archMap'; remove one");
        }
        const Strings& valid = seccomp_architectures();
        if (valid[entry.at("architecture").choice("architecture", valid)] ==
            names_of_architecture(native).seccomp) {
            append(listed,
                   choices_at(entry, "subArchitectures", "architecture", seccomp_architectures()));
        }
    }
    std::vector<std::uint32_t> tokens = host_architectures();
    std::erase_if(tokens, [&](std::uint32_t token) {
        return token != native && !has(listed, names_of_architecture(token).seccomp);
    });
    return tokens;
}

std::optional<std::pair<int, int>> kernel_version(const std::string& text) {
    const Strings parts = split(text, ".-+");
    const auto major = parts.size() < 2 ? std::nullopt : parse_number<int>(parts[0]);
    const auto minor = parts.size() < 2 ? std::nullopt : parse_number<int>(parts[1]);
    return major && minor ? std::optional(std::pair(*major, *minor)) : std::nullopt;
}

/// An `includes` or `excludes`. What it asks of this host is settled here.
struct Conditions {
    std::vector<bool> of_host;
    CapabilitySet capabilities = 0;

    explicit Conditions(const Node* table) {
        if (table == nullptr) {
            return;
        }
        allow_profile_keys(*table, {"arches", "caps", "minKernel"});
        static const Strings go_names =
            split("386 x86 amd64 x32 arm arm64 loong64 loongarch64 m68k mips mipsel mipsle mips64 "
                  "mips64le mipsel64 mips64n32 mipsel64n32 mips3l64n32 ppc ppc64 ppc64le riscv64 "
                  "s390 s390x");
        if (const Strings arches = choices_at(*table, "arches", "architecture", go_names);
            !arches.empty()) {
            of_host.push_back(has(arches, names_of_architecture(host_architectures().front()).go));
        }
        if (const Node* least = table->find("minKernel"); least != nullptr && !least->is_blank()) {
            if (!kernel_version(least->text())) {
                least->fail("'minKernel' is a version; write it as in \"4.8\"");
            }
            of_host.push_back(kernel_version(kernel_release()) >= kernel_version(least->text()));
        }
        for (const Node& name : table->items_at("caps")) {
            const auto bit = capability_named(name.text());
            if (!bit) {
                name.fail(unknown_name("capability", upper_case(name.text()),
                                       capability_names(all_capabilities())));
            }
            capabilities |= *bit;
            is_lenient = is_lenient || name.text() != capability_names(*bit).front();
        }
    }

    /// Whether a capability is spelt as Docker would not know it.
    bool is_lenient = false;
};

SeccompProfile::Test argument_test(const Node& table) {
    allow_profile_keys(table, {"index", "value", "valueTwo", "op"});
    const auto number = [&](const char* key, std::int64_t least, std::int64_t most) {
        const Node* node = table.find(key);
        return static_cast<std::uint64_t>(node == nullptr ? 0 : node->integer(least, most));
    };
    return {static_cast<unsigned>(number("index", 0, 5)),
            table.at("op").choice("comparison", SeccompProfile::Test::operator_names),
            number("value", INT64_MIN, INT64_MAX), number("valueTwo", INT64_MIN, INT64_MAX)};
}

class ProfileImport {
public:
    explicit ProfileImport(const Source& source)
        : source_(source), document_(parse_json(plain_text(source), source.file)) {}

    PolicyFile read() {
        const Node& root = document_.root;
        allow_profile_keys(root,
                           {"defaultAction", "defaultErrnoRet", "defaultErrno", "architectures",
                            "archMap", "flags", "listenerPath", "listenerMetadata", "syscalls"});
        profile_.text = document_.text;
        file_.warnings = document_.warnings;
        profile_.fallback = profile_action(
            root, {"defaultAction", "defaultErrnoRet", "defaultErrno"}, file_.warnings);
        note_agent(root.at("defaultAction"), profile_.fallback);
        profile_.architectures = profile_architectures(root);
        profile_.flags = choices_at(root, "flags", "flag",
                                    {"SECCOMP_FILTER_FLAG_TSYNC", "SECCOMP_FILTER_FLAG_LOG",
                                     "SECCOMP_FILTER_FLAG_SPEC_ALLOW",
                                     "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"});
        for (const Node& entry : root.items_at("syscalls")) {
            throw_if_interrupted();
            take(entry);
        }
        if (!refuses(profile_.fallback) &&
            std::ranges::none_of(profile_.clauses, refuses, &Clause::action)) {
            root.fail("the profile refuses no syscall on this host: SCMP_ACT_LOG lets a call run, "
                      "and SCMP_ACT_NOTIFY needs an agent. Give one call SCMP_ACT_ERRNO");
        }
        if (document_.has_comments || source_.text.starts_with("\xEF")) {
            file_.warnings.push_back(
                source_.file.string() +
                ": Docker refuses a comment or a BOM; remove it before you deploy");
        }
        warn_of_foreign_calls(named_, source_.file, file_.warnings);
        const Origin origin{Origin::Form::seccomp_profile};
        file_.policies.push_back({source_.file.filename(), rule_for(profile_), {}, origin});
        if (!impossible_.settings.empty()) {
            file_.policies.push_back({source_.file.filename(), impossible_, {}, origin});
        }
        return std::move(file_);
    }

private:
    void note_agent(const Node& node, std::uint32_t& action) {
        if (action == SECCOMP_RET_USER_NOTIF) {
            action = SECCOMP_RET_ALLOW;
            profile_.text.clear();
            note("SCMP_ACT_NOTIFY", "it needs an agent that answers the calls", node);
        }
    }

    void note(const std::string& key, const std::string& why, const Node& node) {
        if (std::ranges::count(impossible_.settings, key, &OtherSetting::key) == 0) {
            impossible_.settings.push_back(
                {OtherSetting::Kind::impossible, key, why, node.place()});
        }
    }

    void note_unknown_names(const Clause& clause, const Node& entry) {
        // Where the fallback refuses, a call is refused whether or not its name is known.
        if (refuses(profile_.fallback) || !refuses(clause.action)) {
            return;
        }
        for (const std::string& name : clause.calls) {
            if (!is_syscall(name) && impossible_.settings.size() < most_named) {
                impossible_.settings.push_back(unknown_refusal(name, entry.place()));
            }
        }
    }

    void warn_of_contradiction(const Clause& clause, const Node& entry) {
        for (const Clause& earlier : profile_.clauses) {
            const auto both = std::ranges::find_if(clause.calls, [&](const std::string& name) {
                return earlier.calls.contains(name);
            });
            if (!clause.is_conditional() && !earlier.is_conditional() &&
                refuses(earlier.action) != refuses(clause.action) && both != clause.calls.end()) {
                file_.warnings.push_back(
                    entry.place() + ": one rule allows " + *both +
                    " and another refuses it, and an engine keeps only one; name it once");
            }
        }
    }

    void take(const Node& entry) {
        allow_profile_keys(entry, {"name", "names", "action", "errnoRet", "errno", "args",
                                   "includes", "excludes"});
        Strings names = strings_at(entry, "names");
        if (const Node* name = entry.find("name"); name != nullptr && !name->is_blank()) {
            names.push_back(name->text());
        }
        for (const std::string& name : names) {
            if (!could_name_a_syscall(name)) {
                entry.fail(printable(unknown_syscall(name)));
            }
        }
        const Conditions includes(entry.find("includes"));
        const Conditions excludes(entry.find("excludes"));
        if (includes.is_lenient || excludes.is_lenient) {
            profile_.text.clear();
            const std::string fix =
                "Docker knows a capability only as in CAP_SYS_ADMIN; write it so before you deploy";
            file_.warnings.push_back(entry.place() + ": " + fix);
            note("caps", fix, entry);
        }
        Clause clause{.calls = {names.begin(), names.end()},
                      .action =
                          profile_action(entry, {"action", "errnoRet", "errno"}, file_.warnings),
                      .with_all = includes.capabilities,
                      .with_none = excludes.capabilities};
        note_agent(entry, clause.action);
        std::set<unsigned> arguments;
        for (const Node& test : entry.items_at("args")) {
            arguments.insert(clause.tests.emplace_back(argument_test(test)).argument);
        }
        // The kernel takes 4096 instructions, and each test needs several.
        constexpr std::size_t most_tests = 2000;
        tests_ += clause.tests.size() * std::max<std::size_t>(names.size(), 1);
        if (tests_ > most_tests) {
            entry.fail("over 2000 tests of arguments, more than a filter can hold; remove some");
        }
        // libseccomp's time grows with the square of a filter's rules.
        constexpr std::size_t most_names = 2000;
        names_ += std::max<std::size_t>(names.size(), 1);
        if (names_ > most_names) {
            entry.fail("over 2000 names of syscalls; name each once");
        }
        if (has(includes.of_host, false) || has(excludes.of_host, true)) {
            return;
        }
        note_unknown_names(clause, entry);
        warn_of_contradiction(clause, entry);
        named_.insert(names.begin(), names.end());
        if (arguments.size() == clause.tests.size()) {
            profile_.clauses.push_back(clause);
            return;
        }
        // runc and crun read tests of the same argument as "any of these".
        clause.as_written = clause.tests;
        for (const SeccompProfile::Test& test : clause.as_written) {
            profile_.clauses.emplace_back(clause).tests = {test};
        }
    }

    const Source& source_;
    JsonDocument document_;
    SeccompProfile profile_;
    SettingsRule impossible_;
    PolicyFile file_;
    Syscalls named_;
    std::size_t tests_ = 0;
    std::size_t names_ = 0;
};

} // namespace

PolicyFile parse_seccomp_profile(const Source& source) {
    return ProfileImport(source).read();
}

} // namespace stackrig
