#pragma once

#include "host/bus.hpp"
#include "runners/launch.hpp"

namespace stackrig {

/// Where a transient unit is to start. An operator's settings may hide the directory that the rig
/// would choose, as PrivateTmp= hides /tmp, which says nothing about the engine. The launch then
/// starts in its own folder, which is mounted into the unit if that is hidden too.
std::vector<Property> directory_properties(const LaunchPlan& launch);

/// An operator's lines as a drop-in of a transient unit, for as long as this lives. No D-Bus
/// property takes a line of a unit file.
class TransientDropIn {
public:
    TransientDropIn(const std::string& unit, const Strings& lines);
    ~TransientDropIn();
    TransientDropIn(const TransientDropIn&) = delete;
    TransientDropIn& operator=(const TransientDropIn&) = delete;

    [[nodiscard]] const fs::path& file() const { return file_; }

private:
    fs::path file_;
};

} // namespace stackrig
