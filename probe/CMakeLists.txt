cmake_minimum_required(VERSION 3.22)
project(stackrig_probe LANGUAGES CXX)

# Where the target is missing, the rig has no probe to send, and every answer is unknown.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(STATUS "The probe is not built for ${CMAKE_SYSTEM_PROCESSOR}")
  return()
endif()

# Sanitizers, the stack protector and library assertions all need a libc, so the flags of the
# enclosing project and of the user stay out.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" COMPILE_DEFINITIONS "" LINK_OPTIONS "")
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
foreach(flags CMAKE_CXX_FLAGS CMAKE_EXE_LINKER_FLAGS)
  set(${flags} "")
  set(${flags}_${build_type} "")
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(stackrig-probe ${sources})
set_target_properties(stackrig-probe PROPERTIES
  CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF EXPORT_COMPILE_COMMANDS ON
  POSITION_INDEPENDENT_CODE OFF UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(stackrig-probe PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_compile_options(stackrig-probe PRIVATE
  $<IF:$<CXX_COMPILER_ID:Clang>,-Oz,-Os> -ffreestanding -fno-exceptions -fno-rtti -fno-pie
  -fno-stack-protector -fno-threadsafe-statics -fno-asynchronous-unwind-tables -fno-unwind-tables
  -fcf-protection=none -ffunction-sections -fdata-sections -U_FORTIFY_SOURCE
  -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion $<$<BOOL:${STACKRIG_WERROR}>:-Werror>)
target_link_options(stackrig-probe PRIVATE
  -nostdlib -static -s LINKER:--gc-sections,--build-id=none
  LINKER:-z,noseparate-code,-z,norelro,-z,noexecstack)
