#include "engines/image_archive.hpp"

#include "host/command.hpp"
#include "policies/document.hpp"

namespace stackrig {

std::map<std::string, std::string> images_saved_in(const fs::path& archive) {
    std::error_code ignored;
    const Finished manifest = fs::is_regular_file(archive, ignored)
                                  ? run({{"tar", "--extract", "--to-stdout", "--occurrence",
                                          "--force-local", "--file", archive, "manifest.json"}},
                                        Seconds{1800})
                                  : Finished{};
    if (!manifest.ok()) {
        return {};
    }
    std::map<std::string, std::string> images;
    const Node root = parse_json(R"({"images": )" + manifest.out + "}", archive).root;
    for (const Node& image : root.at("images").list()) {
        for (const Node& name : image.items_at("RepoTags")) {
            images[name.text()] = fs::path(image.at("Config").text()).stem();
        }
    }
    if (images.empty()) {
        throw InputError("--image " + archive.string() +
                         ": its images have no names; save them by name, and not by ID");
    }
    return images;
}

} // namespace stackrig
