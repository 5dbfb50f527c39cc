#include "host/lsm.hpp"
#include "policies/policy_file.hpp"
#include "search/general_labels.hpp"
#include "tests/support/support.hpp"

#include <regex>

namespace stackrig::test {
namespace {

/// The statements at the top level of a module, with single blanks and no comments.
Strings cil_statements(const std::string& module) {
    Strings statements;
    int depth = 0;
    for (const char letter : join(split(std::regex_replace(module, std::regex(";.*"), "")), " ")) {
        if (letter == '(' && depth++ == 0) {
            statements.emplace_back();
        }
        if (depth > 0) {
            statements.back() += letter;
        }
        depth -= letter == ')' ? 1 : 0;
    }
    return statements;
}

/// The host's types, attributes and classes that a statement needs, if it is an `allow` or a
/// `typeattributeset`.
Strings host_names_in(const std::string& statement) {
    Strings words = split(statement, " ()");
    if (words.at(0) == "allow") {
        words.resize(4);
    } else if (words[0] != "typeattributeset") {
        return {};
    }
    std::erase_if(words, [](const std::string& word) {
        return word.starts_with("stackrig_") ||
               has(split("allow typeattributeset self all not"), word);
    });
    return words;
}

Strings own_modules() {
    return {shipped_selinux_module().text, source_of(permissive_domain("stackrig_x"))->text,
            source_of(learned_domain("stackrig_x", {}))->text};
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("the rig's modules need only names that both Debian's policy and Fedora's have") {
        const Strings everywhere = split(
            "domain init_t initrc_t kernel_t security_t shadow_t blk_file bpf cap2_userns "
            "cap_userns capability capability2 chr_file dbus dir fd fifo_file file filesystem key "
            "lnk_file msg msgq netlink_netfilter_socket netlink_route_socket netlink_xfrm_socket "
            "packet_socket process process2 rawip_socket security sem service shm sock_file system "
            "tcp_socket tun_socket udp_socket unix_dgram_socket unix_stream_socket");
        for (const std::string& module : own_modules()) {
            const Strings statements = cil_statements(module);
            REQUIRE(statements.size() > 10);
            for (const std::string& statement : statements) {
                for (const std::string& name : host_names_in(statement)) {
                    CHECK_MESSAGE(has(everywhere, name), statement);
                }
            }
        }
    }

    TEST_CASE("each kind of launcher has a way into the rig's domains that needs no other kind") {
        for (const std::string& module : own_modules()) {
            const std::string text = join(cil_statements(module), "\n");
            for (const char* launcher : {"unconfined_domain_type", "container_runtime_domain",
                                         "container_engine_system_domain"}) {
                const std::regex alone(fmt::format(
                    R"(\(optional \w+ \(typeattributeset \w+_launcher \({}\)\)\))", launcher));
                CHECK_MESSAGE(std::regex_search(text, alone), launcher);
            }
        }
    }

    TEST_CASE("the label of a container's files is read from a policy's list of contexts") {
        CHECK(container_file_label("process = \"u:r:a_t:s0\"\nro_file=\"u:o:b_t:s0\"\n"
                                   "# file = \"u:o:c_t:s0\"\nfile = \"u:o:d_t:s0\"\n") ==
              "u:o:d_t:s0");
        CHECK(container_file_label("file=\"u:o:d_t:s0\"") == "u:o:d_t:s0");
        CHECK(container_file_label("file =\n").empty());
        CHECK(container_file_label("").empty());
    }
}
} // namespace stackrig::test
