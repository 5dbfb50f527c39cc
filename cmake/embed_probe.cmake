# Writes OUTPUT, a C++ source that holds the file PROGRAM, or nothing if that is not set.
set(bytes "")
set(size 0)
set(base64 "")
if(PROGRAM)
  file(SIZE "${PROGRAM}" size)
  file(READ "${PROGRAM}" bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  execute_process(COMMAND base64 -w0 "${PROGRAM}" OUTPUT_VARIABLE base64
                  COMMAND_ERROR_IS_FATAL ANY)
endif()
file(WRITE "${OUTPUT}" "#include \"probe/program.hpp\"
namespace probe {
std::string_view program_bytes() { return {\"${bytes}\", ${size}}; }
std::string_view program_in_base64() { return \"${base64}\"; }
}
")
