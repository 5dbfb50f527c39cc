#pragma once

#include "lab/remote.hpp"

namespace stackrig {

/// Someone's real machine, reached with the user's own SSH settings. All that is carried in goes
/// into one new folder, which is removed with this object.
class SshHost final : public Remote {
public:
    /// Throws Error if it cannot be reached as root, or this program cannot start there.
    explicit SshHost(std::string destination);
    SshHost(const SshHost&) = delete;
    SshHost& operator=(const SshHost&) = delete;
    ~SshHost() override;

    [[nodiscard]] std::string name() const override { return destination_; }
    [[nodiscard]] std::string program() const override { return stage + "/.stackrig"; }
    Exit run_into(int output, const Strings& words, const Strings& secrets) override;

private:
    [[nodiscard]] Command ssh(const std::string& script) const override;
    void install();
    void remove_stage() const;

    std::string destination_;
};

} // namespace stackrig
