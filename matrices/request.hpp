#pragma once

#include "host/text.hpp"

namespace stackrig {

/// What to measure, in the user's words: the command line's, with a matrix file's where that is
/// silent.
struct Request {
    Strings engines;
    Strings units;
    Strings command;
    Strings layers;
    Strings policies;
    Strings runners;
    Strings routes;
    std::string process;
    std::string workload;
    std::string expect_output;
    std::string rootfs;
    std::string image;
    /// In seconds; 0 leaves it to the rig.
    double timeout = 0;
    int jobs = 1;
    int repeat = 1;
    bool allow_restart = false;
    /// In seconds, for each break.
    double cause_time = 15;
};

/// Fills in from a matrix, NAME or FILE, what the request leaves open. Throws InputError.
void apply_matrix(Request& request, const std::string& matrix);

std::string matrix_summary(const std::string& matrix);

/// The flags that ask another host for the same.
Strings arguments_for(const Request& request);

} // namespace stackrig
