#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

std::string many(const std::string& lines) {
    return join(Strings(30, lines), "");
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("last words: the reason is kept, and not the dump or the usage that follows it") {
        const std::string frames =
            many("runtime.fatalthrow({0x8f4f20?})\n\truntime/panic.go:1047\n");
        CHECK(last_words("fatal error: newosproc\n\nruntime stack:\n" + frames) ==
              "fatal error: newosproc");
        CHECK(last_words("panic: no map\n\ngoroutine 1 [running]:\n" + frames +
                         R"(time="12:00" level=error msg="run failed: EOF")") ==
              "panic: no map run failed: EOF");
        CHECK(last_words("runtime/cgo: pthread_create failed\nSIGABRT: abort\nPC=0x7f m=0\n" +
                         many("rflags 0x246\n")) ==
              "runtime/cgo: pthread_create failed SIGABRT: abort");
        const std::string options = many("    --quiet    On error: do not fail\n");
        CHECK(last_words("flag provided but not defined: -x\nUsage: tool <flags>\n" + options) ==
              "flag provided but not defined: -x");
        CHECK(last_words("usage: tool [OPTIONS...]\n" + options) == "usage: tool [OPTIONS...]");
        CHECK(last_words("usage: tool\n" + options + "tool: error: no root") ==
              "tool: error: no root");
        CHECK(last_words("Traceback (most recent call last):\n" +
                         many("  File \"a.py\", line 1\n") + "OSError: no room") ==
              "OSError: no room");
    }

    TEST_CASE("last words: the first of a chain of errors outlasts a second shortening") {
        const std::string said = last_words(
            many("starting up\n") +
            R"(time="12:00" level=fatal msg="failed to unshare: Operation not permitted")"
            "\n" +
            R"(time="12:00" level=error msg="run failed: )" + many("unable to go on: ") + "EOF\"");
        for (const std::string& text : {said, last_words(said, 120)}) {
            CHECK_MESSAGE(text.starts_with("failed to unshare: Operation not permitted"), text);
            CHECK(text.ends_with("EOF"));
            CHECK(text.size() < 310);
        }
    }

    TEST_CASE("last words: output with no error in it keeps its end") {
        CHECK(last_words(" a\n b\n") == "a b");
        CHECK(last_words("").empty());
        CHECK(last_words(many("one two\n") + "end", 11) == "...two end");
        CHECK(last_words(std::string(500, 'x'), 10) == "xxx ... xxxxxxx");
    }
}
} // namespace stackrig::test
