#pragma once

#include "host/command.hpp"

namespace stackrig {

/// Another machine, reached as root through OpenSSH, with a copy of this program on it.
class Remote : Uncopyable {
public:
    virtual ~Remote() = default;

    /// Whether it ends with this object.
    [[nodiscard]] virtual bool is_throwaway() const { return false; }
    /// For messages.
    [[nodiscard]] virtual std::string name() const = 0;
    [[nodiscard]] virtual std::string program() const = 0;
    /// Where a file is once it has been carried in. A relative path stays as it is.
    [[nodiscard]] std::string there(const std::string& path) const;
    /// The text with paths as they are here.
    [[nodiscard]] std::string as_here(std::string text) const;

    enum class Existing { keep, replace };
    void carry_in(const std::vector<fs::path>& paths, Existing existing);
    /// Copies the files of a folder there to the folder here.
    void carry_out(const fs::path& folder);

    /// Returns the command's output whole. Its errors go to ours. `secrets`, as NAME=VALUE, reach
    /// its environment without being on any command line.
    Finished run(const Strings& words, const Strings& secrets = {});
    using Meanwhile = std::function<void()>;
    /// The same, with the output going to a file as it comes. It calls `meanwhile` before it waits.
    virtual Exit run_into(int output, const Strings& words, const Strings& secrets,
                          const Meanwhile& meanwhile) = 0;

protected:
    [[nodiscard]] virtual Command ssh(const std::string& script) const = 0;
    /// Returns the output. Throws Error if it fails.
    virtual std::string run_script(const std::string& script, int input = -1);

    /// A script that enters the counterpart of this working folder.
    [[nodiscard]] std::string enter_working_folder() const;
    static std::string exports(const Strings& secrets);
    static Exit wait_for_good(Child& child);

    /// The folder under which files go. If empty, they go to their own paths.
    std::string stage;
};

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
    Exit run_into(int output, const Strings& words, const Strings& secrets,
                  const Meanwhile& meanwhile) override;

private:
    [[nodiscard]] Command ssh(const std::string& script) const override;
    void install();
    void remove_stage() const;

    std::string destination_;
};

} // namespace stackrig
