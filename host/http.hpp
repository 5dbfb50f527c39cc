#pragma once

#include "host/error.hpp"
#include "host/text.hpp"
#include "host/wait.hpp"

namespace stackrig {

struct HttpRequest {
    std::string method;
    std::string url;
    /// A Unix socket that takes the place of the URL's host.
    std::string socket = {};
    Strings headers = {};
    /// Sent as JSON, unless it is empty.
    std::string body = {};
};

struct HttpReply {
    /// 0 if none came.
    long status = 0;
    /// The body, or else why no reply came.
    std::string text;

    [[nodiscard]] bool ok() const { return status >= 200 && status < 300; }
};

/// Why no call can be made on this host, with the fix.
Expected<> can_call_http();

/// Uses no proxy and follows no redirect, so a token goes only where the URL says. `meanwhile` is
/// called about once a second.
HttpReply http_call(const HttpRequest& request, Deadline deadline,
                    const std::function<void()>& meanwhile);

} // namespace stackrig
