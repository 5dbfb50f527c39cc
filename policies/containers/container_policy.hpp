#pragma once

#include "layers/rule.hpp"
#include "policies/containers/application.hpp"
#include "policies/containers/promises.hpp"
#include "policies/document.hpp"
#include "policies/policy_file.hpp"

namespace stackrig {

/// It stands in for a user that only the application's image knows.
inline constexpr std::uint32_t nobodys_id = 65534;

/// One field of a container's file.
struct ContainerField {
    std::string key;
    /// As it is shown.
    std::string value;
    /// FILE:LINE
    std::string place;
    /// What the engine is handed for it, as `Origin::lines`.
    Strings lines = {};
};

/// Sorts the fields of a container's file. Each gets one of four fates, so that none is dropped in
/// silence: it asks for a layer, is passed on, cannot be applied, or is no matter of security.
class ContainerPolicy {
public:
    /// `container` is the name of the one that was chosen, if the form has several.
    ContainerPolicy(Origin::Form form, fs::path file, std::string container = {});

    /// A later field of a layer takes an earlier one's place.
    void ask(Rule rule, const ContainerField& field, const std::string& doubt = {});
    void ask_filter(const Node& profile);
    /// False if there is no such file.
    bool ask_filter_in(const fs::path& path, const Strings& lines = {});
    void ask_profile(const ContainerField& field, const std::string& profile);
    void ask_domain(const ContainerField& field, const std::string& type);
    /// A limit of 0 or less lifts the limit.
    void ask_limit(const ContainerField& field, std::int64_t tasks);
    /// `add` gives back only what ALL has taken, since engines differ over a name that is in both.
    void ask_to_drop(const ContainerField& field, const Strings& drop, const Strings& add,
                     const std::string& doubt = {});

    /// A user other than root loses these at its exec.
    void note_not_ambient(const ContainerField& field, CapabilitySet added);
    /// For an item of `security_opt`, whose profile's path starts from `directory`. True if it
    /// hardens the container.
    bool read_option(const ContainerField& field, const fs::path& directory);

    void pass_on(const ContainerField& field, Promise promise = {});
    /// For a setting that only takes something away.
    void harden(const ContainerField& field, Promise promise = {});
    /// For one that may open something, and that the rig's own container cannot have.
    void pass_on_unseen(const ContainerField& field);
    /// For USER or USER:GROUP, which ends the field's one line if that is a flag.
    void pass_on_user(ContainerField field, const std::string& user);
    /// For a field that may give the container more than it has at its engine's defaults.
    void grant(const ContainerField& field, bool is_the_hosts = false);
    /// For one that surely does, and takes nothing away.
    void lift(const ContainerField& field);
    /// The engine will then ignore some layers, whatever the file asks.
    void grant_privilege(const ContainerField& field);
    /// A path of the host's is a grant if it gives power over the host, and then this is true.
    bool mount(ContainerField field, const fs::path& source, bool is_read_only);
    void choose_runtime(const std::string& engine_argument);

    void cannot_apply(const ContainerField& field, const std::string& why);
    /// For a file that the engine would merge into this one, if it exists.
    void cannot_merge(const fs::path& other);
    /// For what it would share with a container that runs already.
    void cannot_share(const ContainerField& field);
    /// Leaves the field out if it is one of `harmless`. Any other may be a misspelt one of
    /// `security`.
    void leave_out(const ContainerField& field, const Strings& harmless, const Strings& security);
    /// It must travel with the file to another host.
    void attach(const fs::path& other) { file_.attachments.push_back(other); }
    void warn(const std::string& warning) { file_.warnings.push_back(warning); }

    /// The capabilities of these names. One that no capability has cannot be applied.
    CapabilitySet capabilities(const ContainerField& field, const Strings& names);

    Application& application() { return application_; }
    /// An audit holds a running container to those of its engine's defaults that are not in this.
    Lifted& lifted() { return lifted_; }

    PolicyFile finish();

private:
    void imply(const std::string& key, const std::string& place, const Promise& promise);
    void imply_defaults();
    void warn_of_idle_capabilities();
    void take_filter(const Source& source, const std::string& place, const Strings& lines);

    Application application_;
    PolicyFile file_;
    SettingsRule others_;
    Strings left_out_;
    Lifted lifted_;
    /// Those that it adds by name and that are not ambient, and the field that does.
    CapabilitySet added_ = 0;
    std::string place_of_added_;
};

/// `documents` are those of the pod's file.
void read_pod_application(const Node& pod, const Node& chosen, const std::vector<Node>& documents,
                          ContainerPolicy& policy);

/// The field for a node, with no lines.
ContainerField field_of(const Node& node);
/// The same, with the line that sets it in a JSON document, as a member of `parent`.
ContainerField field_in(const std::string& parent, const Node& node);

/// A string, a number or a flag, as text.
std::string scalar_text(const Node& node);

/// The place in `names` of the one that --container gives, in whole or by its part after a slash.
/// Throws InputError, which lists the names, unless exactly one fits.
std::size_t choose_container(const Strings& names, const std::string& wanted,
                             const std::string& place, std::string_view kind);

// Each is YAML to merge into the user's own file, and a whole file that --policy reads. A filter is
// named as seccomp.json.

std::string compose_fragment(const std::vector<Rule>& rules);
std::string pod_fragment(const std::vector<Rule>& rules);

/// POINTER=JSON for a pod. `profile` is the filter's path below the kubelet's directory of them.
std::string pod_field(const Rule& rule, const std::string& profile);

} // namespace stackrig
