#pragma once

#include "lab/qemu.hpp"
#include "lab/remote.hpp"

namespace stackrig {

/// One try to log in to the guest.
using Knock = std::function<Finished()>;

/// These return once the guest lets us in. They throw Error, with its console's last lines, if it
/// will not.
void await_suite(Qemu& qemu, const Knock& knock);
void await_own_image(Qemu& qemu, const Knock& knock);

/// The last lines that have any text, indented, and without a terminal's escape sequences.
std::string last_console_lines(std::string_view console, std::size_t count = 15);

/// The throwaway VM, resumed from a snapshot, with this program on its PATH. Its working folder
/// has the same path as the caller's. Nothing of it outlasts this object.
class Vm final : public Remote {
public:
    /// Builds the image and the snapshots first, if the cache lacks them. The user's own image
    /// ignores `boot`.
    Vm(const LabSystem& system, Boot boot, const fs::path& stackrig = "/proc/self/exe");

    /// Call it before the guest runs VMs of its own.
    void expect_guests();

    [[nodiscard]] bool is_throwaway() const override { return true; }
    [[nodiscard]] std::string name() const override { return "the lab"; }
    [[nodiscard]] std::string program() const override { return "stackrig"; }
    Exit run_into(int output, const Strings& words, const Strings& secrets,
                  const Meanwhile& meanwhile) override;

    /// On the caller's terminal. With no words, a shell.
    Exit attach(const Strings& words);
    /// Resets the machine without warning, and waits until it has booted from its disk.
    void reset();

private:
    [[nodiscard]] Command ssh(const std::string& script) const override {
        return ssh_with(script, {});
    }
    [[nodiscard]] Command ssh_with(const std::string& script, const Strings& flags) const;
    std::string run_script(const std::string& script, int input = -1) override;
    void take_first_snapshot(const LabSystem& system);
    void take_layer_snapshot(const Software& software, const fs::path& layer);
    void resume(const fs::path& disk, Qemu::Writes writes, const fs::path& memory);
    void install(const fs::path& stackrig);
    void await_boot();
    Exit wait_for_session(Child& client, const Meanwhile& meanwhile);

    Machine machine_;
    std::unique_ptr<Qemu> qemu_;
};

} // namespace stackrig
