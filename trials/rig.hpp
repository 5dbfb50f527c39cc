#pragma once

#include "host/child.hpp"
#include "results/results.hpp"
#include "trials/preconditions.hpp"
#include "trials/shared_files.hpp"

#include <atomic>

namespace stackrig {

/// What the trials of one run share. All that it does to the host is in the journal.
class Rig {
public:
    Rig(Journal& journal, TrialOptions options);

    [[nodiscard]] const TrialOptions& options() const { return options_; }
    [[nodiscard]] const std::string& id() const { return id_; }
    [[nodiscard]] const fs::path& folder() const { return folder_; }
    Journal& journal() { return journal_; }
    HostState& host() { return host_; }
    LsmLoader& lsm() { return lsm_; }
    SharedFiles& files() { return files_; }
    Preconditions& preconditions() { return preconditions_; }

    /// An ID that starts with the run's, and is no part of any other.
    [[nodiscard]] std::string new_id() const;
    /// Whether the policy bites on this host. It is tested once.
    const Control& control(const Policy& policy);
    /// For a job's own copy. Two jobs may be on the two threads of one core, where each launch
    /// takes about twice as long.
    void allow_for_other_jobs() { options_.cause_time *= 2; }

    /// The statements that a search has added to SELinux's policy for now.
    std::string selinux_amendment;

    struct Tally {
        std::atomic<std::int64_t> launches;
        std::atomic<std::int64_t> milliseconds;
    };
    /// Of all the run's jobs.
    Shared<Tally> tally;

private:
    Journal& journal_;
    TrialOptions options_;
    std::string id_;
    fs::path folder_;
    HostState host_{journal_, folder_};
    LsmLoader lsm_{journal_, folder_};
    SharedFiles files_{journal_, options_, id_, folder_};
    Preconditions preconditions_{options_, host_, lsm_, id_, folder_};
    std::map<std::string, Control> controls_;
};

/// Takes the lock, runs `work`, and puts the host back whatever happens.
void with_rig(const TrialOptions& options, const std::function<void(Rig&)>& work);

/// This host, as of now.
HostRecord describe_host();

PolicyRecord policy_record(const Policy& policy);

} // namespace stackrig
