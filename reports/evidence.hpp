#pragma once

#include "results/results.hpp"

namespace stackrig {

// Evidence in words. Results files hold these beside the data, and no code reads them back.

std::string finding_text(const Finding& finding);
/// It names at most `most` of the capabilities, syscalls or namespaces.
std::string difference_text(const Difference& difference, std::size_t most = 6);
std::string differences_text(const Differences& differences, std::size_t most = 6);

/// Whether what a milder SELinux policy had to allow is a way out of its domain.
bool lets_domain_escape(const Finding& finding);

} // namespace stackrig
