#include "policies/import.hpp"

#include "host/error.hpp"
#include "layers/syscalls.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {

std::string plain_text(const Source& source) {
    constexpr std::size_t largest = 4U << 20U;
    constexpr std::string_view bom = "\xEF\xBB\xBF";
    std::string_view text = source.text;
    if (text.size() > largest) {
        throw InputError(source.file.string() +
                         ":1: the file is over 4 MiB; is it the one that you meant?");
    }
    if (const auto nul = text.find('\0'); nul != std::string::npos) {
        throw InputError(fmt::format("{}:{}: it holds a NUL, as UTF-16 does; save it as UTF-8",
                                     source.file.string(),
                                     1 + std::ranges::count(text.substr(0, nul), '\n')));
    }
    text.remove_prefix(text.starts_with(bom) ? bom.size() : 0);
    std::string plain;
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text.substr(i, 2) != "\r\n") {
            plain += text[i] == '\r' ? '\n' : text[i];
        }
    }
    return plain;
}

OtherSetting unknown_refusal(const std::string& name, const std::string& place) {
    return {OtherSetting::Kind::impossible, name.substr(0, 80),
            "nothing would be refused for it: " + unknown_syscall(name), place};
}

void warn_of_foreign_calls(const Syscalls& calls, const fs::path& file, Strings& warnings) {
    Strings foreign;
    std::ranges::remove_copy_if(calls, std::back_inserter(foreign), is_host_call);
    if (!foreign.empty()) {
        warnings.push_back(fmt::format("{}: these syscalls are left out, being of another "
                                       "architecture, newer than this stackrig, or misspelt: {}",
                                       file.string(), first_few(foreign, most_named)));
    }
}

} // namespace stackrig
