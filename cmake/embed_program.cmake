# Writes OUTPUT, a C++ source that holds the file PROGRAM, or nothing if that is not set. It defines
# the function BYTES, and BASE64 if that is set, as HEADER declares them.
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
file(WRITE "${OUTPUT}" "#include \"${HEADER}\"
std::string_view ${BYTES}() { return {\"${bytes}\", ${size}}; }
")
if(BASE64)
  file(APPEND "${OUTPUT}" "std::string_view ${BASE64}() { return \"${base64}\"; }\n")
endif()
