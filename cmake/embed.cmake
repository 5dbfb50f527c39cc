# Writes OUTPUT, a C++ source that holds each of FILES (relative to ROOT, separated by commas).
string(REPLACE "," ";" FILES "${FILES}")
set(table "")
foreach(name IN LISTS FILES)
  file(READ "${ROOT}/${name}" text)
  string(APPEND table "        {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"host/embedded.hpp\"
namespace stackrig {
const std::map<std::string, std::string_view>& embedded_files() {
    static const std::map<std::string, std::string_view> files{
${table}    };
    return files;
}
}
")
