#pragma once

#include "policies/document.hpp"

namespace stackrig {

/// One container of a pod or a pod template. It points into its document.
struct PodContainer {
    /// As in Deployment/web/app.
    std::string name;
    /// The map that holds the pod's `metadata` and `spec`.
    const Node* pod;
    const Node* container;
};

/// What a file of Kubernetes manifests holds.
struct Manifests {
    std::vector<PodContainer> containers;
    std::vector<const Node*> seccomp_profiles;
};

/// Throws InputError.
Manifests find_in_manifests(const std::vector<Node>& documents);

} // namespace stackrig
