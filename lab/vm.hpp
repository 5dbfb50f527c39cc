#pragma once

#include "lab/image.hpp"
#include "lab/qemu.hpp"

namespace stackrig {

/// The throwaway VM, resumed from a snapshot, with this program on its PATH. Its working folder
/// has the same path as the caller's. Nothing of it outlasts this object.
class Vm {
public:
    /// Builds the image and the snapshot first, if the cache lacks them.
    explicit Vm(Boot boot, const fs::path& stackrig = "/proc/self/exe");

    /// Call it before the guest runs VMs of its own.
    void expect_guests();

    enum class Existing { keep, replace };
    /// Copies files and folders to the same paths in the guest.
    void carry_in(const std::vector<fs::path>& paths, Existing existing);

    /// Copies the files of a folder in the guest to the same path here.
    void carry_out(const fs::path& folder);

    /// Returns the command's output whole. Its errors go to ours. `secrets`, as NAME=VALUE, reach
    /// its environment without being on any command line.
    Finished run(const Strings& words, const Strings& secrets = {});
    /// On the caller's terminal. With no words, a shell.
    Exit attach(const Strings& words);
    /// Resets the machine without warning, and waits until it has booted from its disk.
    void reset();

private:
    [[nodiscard]] Command ssh(const std::string& script, const Strings& flags = {}) const;
    void run_script(const std::string& script, int input = -1);
    void await_boot();

    std::unique_ptr<Qemu> qemu_;
};

} // namespace stackrig
