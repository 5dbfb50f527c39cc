#pragma once

#include "commands/remote/host_answers.hpp"

namespace stackrig {

/// Results name each host as the user did.
HostAnswers measure_on_hosts(const Invocation& invocation, const Plan& plan, const Strings& hosts);
HostAnswers check_on_hosts(const Invocation& invocation, const Plan& plan, const Strings& hosts);

MeasureResult tighten_on_host(const Invocation& invocation, const Plan& plan,
                              const std::string& host, const fs::path& out);
std::string describe_plan_on_hosts(const Invocation& invocation, const Plan& plan,
                                   const Strings& hosts);

} // namespace stackrig
