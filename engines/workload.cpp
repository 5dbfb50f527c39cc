#include "engines/workload.hpp"

#include "host/files.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

/// Small enough that a sum fits any shell's arithmetic.
std::uint32_t random_term() {
    return parse_number<std::uint32_t>(random_hex(7), 16).value_or(0) + 1;
}

} // namespace

Workload workload_for(Load load, int count) {
    const char* once =
        load == Load::light ? "/bin/echo hello" : "python3 -c 'import pandas, numpy'";
    return {.command = fmt::format("i=0; while [ $i -lt {} ]; do {} || exit; i=$((i+1)); done; "
                                   "echo \"$i rounds\"",
                                   count, once),
            .expected = fmt::format("{} rounds", count)};
}

std::string all_in_turn(const Strings& commands) {
    return join(mapped(commands,
                       [&](const std::string& command) {
                           return commands.size() == 1 ? command
                                                       : "/bin/sh -c " + shell_quote(command);
                       }),
                " && ");
}

std::string Finder::feed(std::string_view piece) {
    if (found_) {
        return std::string(piece);
    }
    carried_ += piece;
    const auto at = carried_.find(wanted_);
    found_ = at != std::string::npos;
    if (found_) {
        return carried_.substr(at + wanted_.size());
    }
    carried_.erase(0, carried_.size() - std::min(carried_.size(), wanted_.size() - 1));
    return {};
}

WorkloadProtocol::WorkloadProtocol(const Workload& workload)
    : WorkloadProtocol(workload, random_term(), random_term()) {}

WorkloadProtocol::WorkloadProtocol(const Workload& workload, std::uint32_t left,
                                   std::uint32_t right)
    : halves_{fmt::format("echo \"[ready $(({}+{}))]\"", left, right),
              workload.in_place
                  ? "exec /bin/sh -c " + shell_quote(workload.command)
                  : fmt::format("/bin/sh -c {} </dev/null; s=$?; echo \"[done $(({}+{})) $s]\"",
                                shell_quote(workload.command), left, right)},
      expected_text_(workload.expected), in_place_(workload.in_place),
      ready_(fmt::format("[ready {}]", left + right)), expected_(workload.expected),
      done_(fmt::format("[done {} ", left + right)),
      report_command_(
          fmt::format("cat /proc/self/status /proc/mounts 2>/dev/null; echo \"[told $(({}+{}))]\"",
                      left, right)),
      reported_(fmt::format("[told {}]", left + right)) {}

std::string WorkloadProtocol::script() const {
    if (in_place_) {
        return halves_[0] + "; " + halves_[1];
    }
    return fmt::format("{}; read -r _; {}; while read -r r && [ -n \"$r\" ]; do {}; done; exit $s",
                       halves_[0], halves_[1], report_command_);
}

std::array<std::string, 2> WorkloadProtocol::halves() {
    // A reply may repeat its command, and with that the text that is expected.
    const std::uint32_t term = random_term();
    begun_ = Finder(fmt::format("[begun {}]", term + 1));
    const std::string file = "/proc/sys/kernel/random/boot_id";
    const std::string here = read_setting(file);
    return {
        fmt::format(
            R"(read -r id 2>/dev/null <{0}; [ "${{id:-{1}}}" != {1} ] || {{ (trap '' HUP; sleep 60; :) </dev/null >/dev/null 2>&1 & }}; {2})",
            file, here, halves_[0]),
        fmt::format("echo \"[begun $(({}+1))]\"; {}", term, halves_[1])};
}

void WorkloadProtocol::feed(std::string_view output) {
    constexpr std::size_t longest_report = 1U << 20U;
    const std::string own = begun_.feed(ready_.feed(output));
    const bool was_done = done_.found();
    const std::string rest = done_.feed(own);
    if (!was_done) {
        // The marker's own letters must not pass for the workload's.
        expected_.feed(done_.found() ? std::string_view(own).substr(0, own.rfind("[done ")) : own);
    }
    if (!reported_.found()) {
        const std::size_t own_size = rest.size() - reported_.feed(rest).size();
        after_done_ += rest.substr(0, std::min(own_size, longest_report - after_done_.size()));
    }
}

std::string WorkloadProtocol::report() const {
    return reported_.found() ? after_done_.substr(after_done_.find(']') + 1) : "";
}

std::optional<int> WorkloadProtocol::status() const {
    const auto end = after_done_.find(']');
    return end == std::string::npos ? std::nullopt : parse_number<int>(after_done_.substr(0, end));
}

Expected<> WorkloadProtocol::check() const {
    const auto code = in_place_ && ready() ? 0 : status();
    if (!code) {
        return because(ready() ? "the workload did not finish" : "the workload never started");
    }
    if (*code != 0) {
        return because(fmt::format("the workload exited with {}", *code));
    }
    if (!expected_.found()) {
        return because("the workload did not print '" + expected_text_ + "'");
    }
    return {};
}

} // namespace stackrig
