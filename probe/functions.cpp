#include "probe/functions.hpp"

namespace probe {

Result require(Result result) {
    if (result.error() == ENETUNREACH || result.error() == EADDRNOTAVAIL) {
        // The network namespace has its loopback interface down.
        finish(Answer::closed, Cause::call, result.error());
    }
    if (!result.ok()) {
        finish(result);
    }
    return result;
}

void expect(bool effect) {
    if (!effect) {
        finish(Answer::closed);
    }
}

void pass_byte(Word from, Word to) {
    char byte = 0;
    need(__NR_write, from, "\n", 1);
    need(__NR_read, to, &byte, 1);
    expect(byte == '\n');
}

} // namespace probe
