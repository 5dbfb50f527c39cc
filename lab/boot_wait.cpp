#include "lab/boot_wait.hpp"

#include "host/error.hpp"
#include "host/progress.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

void show_boot_progress(Qemu& qemu, Clock::time_point started) {
    qemu.require_alive();
    progress(fmt::format("lab: booting, {} s", since(started).count() / 1000));
}

std::string console_report(const Qemu& qemu) {
    const std::string lines = last_console_lines(qemu.console());
    return lines.empty() ? "Its console says nothing." : "Its console's last lines are:\n" + lines;
}

std::string without_escapes(std::string_view line) {
    std::string text;
    for (std::size_t i = 0; i < line.size(); ++i) {
        if (line[i] != '\033') {
            text += line[i];
        } else if (line.substr(i + 1).starts_with('[')) {
            // Such a sequence ends with its first letter.
            i = std::min(line.find_first_not_of("0123456789;?=! ", i + 2), line.size());
        } else {
            ++i;
        }
    }
    return text;
}

} // namespace

std::string last_console_lines(std::string_view console, std::size_t count) {
    Strings lines;
    for (const std::string& raw : split(console, "\r\n")) {
        if (const std::string line = trim(without_escapes(raw)); !line.empty()) {
            lines.push_back("  " + printable(line.substr(0, 200)));
        }
    }
    lines.erase(lines.begin(),
                lines.end() - static_cast<std::ptrdiff_t>(std::min(count, lines.size())));
    return join(lines, "\n");
}

void await_suite(Qemu& qemu, const Knock& knock) {
    const auto started = Clock::now();
    const auto answers = [&] {
        show_boot_progress(qemu, started);
        return knock().ok();
    };
    // Now and then an emulated kernel sticks as it boots, so it gets a second, longer try. A
    // sound boot on a slow and busy host can take two minutes.
    for (Seconds patience{180}; !wait_until(answers, after(patience)); patience *= 2) {
        if (patience > Seconds{300}) {
            throw Error("the lab does not boot; `stackrig lab clean` starts afresh. " +
                        console_report(qemu));
        }
        announce("lab: the boot is stuck, and is tried again. " + console_report(qemu));
        qemu.reset();
    }
}

void await_own_image(Qemu& qemu, const Knock& knock) {
    const auto started = Clock::now();
    auto last_activity = started;
    std::pair<std::uint64_t, std::size_t> activity;
    for (Finished answer = knock(); !answer.ok(); answer = knock()) {
        show_boot_progress(qemu, started);
        if (const std::pair now(qemu.bytes_read(), qemu.console().size()); now != activity) {
            activity = now;
            last_activity = Clock::now();
        }
        // How long a boot takes is not known, so it is stuck only if it has long done nothing.
        const bool has_loader = activity.first > 1U << 16U;
        if (since(last_activity) > Seconds{has_loader ? 180 : 15} ||
            since(started) > Seconds{1800}) {
            const std::string why =
                has_loader ? "it does not let root in over SSH (" + last_words(answer.err) +
                                 "); it needs cloud-init with its NoCloud source, sshd and DHCP"
                           : "the BIOS finds no boot loader on it; it must be for x86-64, and "
                             "not for UEFI alone";
            throw Error("the image does not boot: " + why + ". " + console_report(qemu));
        }
        // Each knock takes time from an emulated guest.
        wait_readable({}, after(Seconds{3}));
    }
}

} // namespace stackrig
