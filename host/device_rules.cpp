#include "host/device_rules.hpp"

#include "host/cgroups.hpp"

#include <array>
#include <bit>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/bpf.h>
#include <map>
#include <set>
#include <sys/syscall.h>
#include <unistd.h>

namespace stackrig {
namespace {

constexpr std::int64_t any = DeviceRule::any;
using DeviceProgram = std::vector<bpf_insn>;

int call_bpf(bpf_cmd command, bpf_attr& attributes) {
    return static_cast<int>(syscall(SYS_bpf, command, &attributes, sizeof attributes));
}

/// Empty if the kernel does not show it.
DeviceProgram program_with_id(std::uint32_t id) {
    bpf_attr by_id{};
    by_id.prog_id = id;
    const Fd program(call_bpf(BPF_PROG_GET_FD_BY_ID, by_id));
    DeviceProgram code(BPF_MAXINSNS);
    bpf_prog_info info{};
    info.xlated_prog_len = BPF_MAXINSNS * sizeof(bpf_insn);
    info.xlated_prog_insns = std::bit_cast<std::uintptr_t>(code.data());
    bpf_attr query{};
    query.info = {.bpf_fd = static_cast<std::uint32_t>(program.get()),
                  .info_len = sizeof info,
                  .info = std::bit_cast<std::uintptr_t>(&info)};
    const bool is_shown = call_bpf(BPF_OBJ_GET_INFO_BY_FD, query) == 0;
    code.resize(is_shown ? std::min(code.size(), info.xlated_prog_len / sizeof(bpf_insn)) : 0);
    return code;
}

std::optional<std::vector<std::uint32_t>> programs_on(const fs::path& cgroup) {
    const Fd folder(open(cgroup.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    std::vector<std::uint32_t> ids(64);
    bpf_attr query{};
    query.query.target_fd = static_cast<std::uint32_t>(folder.get());
    query.query.attach_type = BPF_CGROUP_DEVICE;
    query.query.query_flags = BPF_F_QUERY_EFFECTIVE;
    query.query.prog_ids = std::bit_cast<std::uintptr_t>(ids.data());
    query.query.prog_cnt = static_cast<std::uint32_t>(ids.size());
    if (call_bpf(BPF_PROG_QUERY, query) != 0) {
        return std::nullopt;
    }
    ids.resize(query.query.prog_cnt);
    return ids;
}

/// The kernel cannot try such a program for us. This knows the few instructions of which systemd,
/// runc and crun build theirs, and gives nothing for any other.
std::optional<bool> allows(const DeviceProgram& code, const std::array<std::uint32_t, 3>& request) {
    std::array<std::uint32_t, 16> registers{};
    for (std::size_t at = 0; at < code.size(); ++at) {
        const bpf_insn& step = code[at];
        std::uint32_t& target = registers.at(step.dst_reg);
        const std::uint32_t operand =
            BPF_SRC(step.code) == BPF_X ? registers.at(step.src_reg) : step.imm;
        const bool computes = BPF_CLASS(step.code) == BPF_ALU || BPF_CLASS(step.code) == BPF_ALU64;
        const bool jumps = BPF_CLASS(step.code) == BPF_JMP || BPF_CLASS(step.code) == BPF_JMP32;
        const int operation = BPF_OP(step.code);
        if (step.code == (BPF_LDX | BPF_MEM | BPF_W) && has(std::array{0, 4, 8}, step.off)) {
            target = request.at(step.off / 4);
        } else if (computes && operation == BPF_MOV) {
            target = operand;
        } else if (computes && operation == BPF_AND) {
            target &= operand;
        } else if (computes && operation == BPF_RSH && operand < 32) {
            target >>= operand;
        } else if (jumps && operation == BPF_EXIT) {
            return registers[0] != 0;
        } else if (jumps && step.off >= 0 && has(std::array{BPF_JA, BPF_JEQ, BPF_JNE}, operation)) {
            at +=
                operation == BPF_JA || (target == operand) == (operation == BPF_JEQ) ? step.off : 0;
        } else {
            break;
        }
    }
    return std::nullopt;
}

bool covers(const DeviceRule& rule, const DeviceRule& device) {
    return rule.is_block == device.is_block && (rule.major == any || rule.major == device.major) &&
           (rule.minor == any || rule.minor == device.minor);
}

/// The rules are in the order of `tabulate`, so the last that fits decides.
std::string access_to(const DeviceRule& device, const DeviceRules& rules) {
    const auto found = std::ranges::find_if(
        rules.rbegin(), rules.rend(), [&](const DeviceRule& rule) { return covers(rule, device); });
    return found == rules.rend() ? "" : found->access;
}

/// The fewest rules that give what `may` does, which looks at no other numbers than these.
template <typename May>
DeviceRules tabulate(const std::set<std::int64_t>& numbers, const May& may) {
    const std::set<std::int64_t> all{any};
    DeviceRules rules;
    for (const auto& [majors, minors] :
         {std::pair{&all, &all}, {&all, &numbers}, {&numbers, &all}, {&numbers, &numbers}}) {
        for (const bool is_block : {false, true}) {
            for (const std::int64_t major : *majors) {
                for (const std::int64_t minor : *minors) {
                    DeviceRule device{is_block, major, minor};
                    device.access = filtered(std::string("rwm"),
                                             [&](char letter) { return may(device, letter); });
                    if (device.access != access_to(device, rules)) {
                        rules.push_back(device);
                    }
                }
            }
        }
    }
    return rules;
}

std::optional<DeviceRules> rules_of(const std::string& list,
                                    const std::vector<DeviceProgram>& programs) {
    DeviceRules listed;
    std::set<std::int64_t> numbers;
    for (const std::string& line : split(list, "\n")) {
        const Strings words = split(line, " :");
        for (const bool is_block : {false, true}) {
            if (words.size() == 4 && words[0] != (is_block ? "c" : "b")) {
                listed.push_back({is_block, parse_number<std::int64_t>(words[1]).value_or(any),
                                  parse_number<std::int64_t>(words[2]).value_or(any), words[3]});
                numbers.insert({listed.back().major, listed.back().minor});
            }
        }
    }
    for (const DeviceProgram& code : programs) {
        for (const bpf_insn& step : code) {
            numbers.insert(step.imm);
        }
    }
    numbers.erase(any);
    bool is_known = true;
    const DeviceRules rules = tabulate(numbers, [&](const DeviceRule& device, char letter) {
        const std::uint32_t access = letter == 'm'   ? BPF_DEVCG_ACC_MKNOD
                                     : letter == 'r' ? BPF_DEVCG_ACC_READ
                                                     : BPF_DEVCG_ACC_WRITE;
        const std::array<std::uint32_t, 3> request{
            access << 16U | (device.is_block ? BPF_DEVCG_DEV_BLOCK : BPF_DEVCG_DEV_CHAR),
            static_cast<std::uint32_t>(device.major), static_cast<std::uint32_t>(device.minor)};
        const auto is_listed = [&](const DeviceRule& rule) {
            return covers(rule, device) && has(rule.access, letter);
        };
        return std::ranges::any_of(listed, is_listed) &&
               std::ranges::all_of(programs, [&](const DeviceProgram& code) {
                   const auto answer = allows(code, request);
                   is_known = is_known && answer.has_value();
                   return answer.value_or(false);
               });
    });
    return is_known ? std::optional(rules) : std::nullopt;
}

} // namespace

DeviceRules device_rules_in(const std::string& list) {
    return rules_of(list, {}).value();
}

std::optional<DeviceRules> device_rules_of(std::string_view membership) {
    const auto old = cgroup_folder(membership, "devices");
    const auto unified = cgroup_folder(membership, "");
    const auto list = old ? read_file(*old / "devices.list") : "a *:* rwm";
    const auto ids = unified ? programs_on(*unified) : std::vector<std::uint32_t>{};
    if (!list || !ids) {
        return std::nullopt;
    }
    // Each launch has programs of its own, and most have the same instructions.
    const std::vector<DeviceProgram> programs = mapped(*ids, program_with_id);
    std::string key = *list;
    for (const DeviceProgram& code : programs) {
        key.append(reinterpret_cast<const char*>(code.data()), code.size() * sizeof(bpf_insn)) +=
            '|';
    }
    static std::map<std::string, std::optional<DeviceRules>> known;
    return (known.contains(key) ? known[key] : known[key] = rules_of(*list, programs));
}

Strings devices_opened(const DeviceRules& before, const DeviceRules& after) {
    const auto number = [](std::int64_t each) { return each == any ? "*" : std::to_string(each); };
    Strings opened;
    for (const DeviceRules* rules : {&after, &before}) {
        for (const DeviceRule& device : *rules) {
            const std::string had = access_to(device, before);
            const std::string more =
                filtered(access_to(device, after), [&](char letter) { return !has(had, letter); });
            if (!more.empty()) {
                add_once(opened, fmt::format("{} {}:{} {}", device.is_block ? 'b' : 'c',
                                             number(device.major), number(device.minor), more));
            }
        }
    }
    return opened;
}

} // namespace stackrig
