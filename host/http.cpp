#include "host/http.hpp"

#include "host/library.hpp"

#include <algorithm>
#include <curl/curl.h>
#include <memory>

namespace stackrig {
namespace {

/// libcurl brings thirty libraries along, and few engines need it, so it is loaded on first use.
const Library& libcurl() {
    static const Library library("libcurl.so.4", "libcurl4");
    return library;
}

#define STACKRIG_CURL(name) STACKRIG_FUNCTION(libcurl(), name)

struct Transfer {
    const std::function<void()>& meanwhile;
    std::string body = {};
    std::exception_ptr thrown = {};
};

std::size_t keep_body(const char* data, std::size_t /*size*/, std::size_t count, void* context) {
    constexpr std::size_t largest = 16U << 20U;
    std::string& body = static_cast<Transfer*>(context)->body;
    body.append(data, count);
    return body.size() > largest ? 0 : count;
}

/// No exception may pass through libcurl's frames.
int look_up(void* context, curl_off_t /*unused*/, curl_off_t /*unused*/, curl_off_t /*unused*/,
            curl_off_t /*unused*/) {
    auto& transfer = *static_cast<Transfer*>(context);
    try {
        throw_if_interrupted();
        transfer.meanwhile();
    } catch (...) {
        transfer.thrown = std::current_exception();
    }
    return transfer.thrown ? 1 : 0;
}

} // namespace

Expected<> can_call_http() {
    if (!libcurl()) {
        return because("its HTTP calls need libcurl: install the package libcurl4");
    }
    return {};
}

HttpReply http_call(const HttpRequest& request, Deadline deadline,
                    const std::function<void()>& meanwhile) {
    if (const auto possible = can_call_http(); !possible) {
        throw Error(possible.error());
    }
    Strings lines = request.headers;
    if (!request.body.empty()) {
        append(lines, {"Content-Type: application/json", "Expect:"});
    }
    std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr,
                                                               STACKRIG_CURL(curl_slist_free_all));
    for (const std::string& line : lines) {
        if (line.find_first_of("\r\n") != std::string::npos) {
            return {.text = "a header would hold a line break"};
        }
        headers.reset(STACKRIG_CURL(curl_slist_append)(headers.release(), line.c_str()));
    }
    const std::unique_ptr<CURL, void (*)(CURL*)> handle(STACKRIG_CURL(curl_easy_init)(),
                                                        STACKRIG_CURL(curl_easy_cleanup));
    const auto set = [&](CURLoption option, auto value) {
        STACKRIG_CURL(curl_easy_setopt)(handle.get(), option, value);
    };
    const auto left = std::chrono::ceil<Milliseconds>(deadline - Clock::now());
    Transfer transfer{meanwhile};
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    set(CURLOPT_UNIX_SOCKET_PATH, request.socket.empty() ? nullptr : request.socket.c_str());
    set(CURLOPT_HTTPHEADER, headers.get());
    if (!request.body.empty()) {
        set(CURLOPT_POSTFIELDS, request.body.c_str());
    }
    set(CURLOPT_PROXY, "");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TIMEOUT_MS, std::max<long>(left.count(), 1));
    set(CURLOPT_WRITEFUNCTION, &keep_body);
    set(CURLOPT_WRITEDATA, &transfer);
    set(CURLOPT_XFERINFOFUNCTION, &look_up);
    set(CURLOPT_XFERINFODATA, &transfer);
    set(CURLOPT_NOPROGRESS, 0L);

    const CURLcode code = STACKRIG_CURL(curl_easy_perform)(handle.get());
    if (transfer.thrown) {
        std::rethrow_exception(transfer.thrown);
    }
    if (code != CURLE_OK) {
        return {.text = code == CURLE_WRITE_ERROR ? "the reply is over 16 MiB"
                                                  : STACKRIG_CURL(curl_easy_strerror)(code)};
    }
    HttpReply reply{.text = std::move(transfer.body)};
    STACKRIG_CURL(curl_easy_getinfo)(handle.get(), CURLINFO_RESPONSE_CODE, &reply.status);
    return reply;
}

} // namespace stackrig
