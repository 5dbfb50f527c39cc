#pragma once

#include "layers/thread.hpp"
#include "results/results.hpp"

namespace stackrig {

// Evidence in words. Results files hold these beside the data, and no code reads them back.

/// What a thread carries of one layer.
std::string posture_text(LayerId layer, const Thread& thread);
std::string finding_text(const Finding& finding);
/// It names at most `most` of the capabilities, syscalls or namespaces.
std::string difference_text(const Difference& difference, std::size_t most = 6);
std::string differences_text(const Differences& differences, std::size_t most = 6);

/// Adds the finding to a cell or a trial, and its words to the notes.
template <typename Record>
void add_finding(Record& record, const Finding& finding) {
    if (!has(record.findings, finding)) {
        record.findings.push_back(finding);
        record.notes.push_back(printable(finding_text(finding)));
    }
}

/// Whether what a milder SELinux policy had to allow is a way out of its domain.
bool lets_domain_escape(const Finding& finding);

} // namespace stackrig
