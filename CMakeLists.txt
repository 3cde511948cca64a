cmake_minimum_required(VERSION 3.20)

file(STRINGS include/covey.h version_line REGEX "#define COVEY_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(covey VERSION ${version} LANGUAGES C)

option(COVEY_QUIC "Build the QUIC link, if ngtcp2 is found" ON)
option(COVEY_LTO "Optimise the shared library across files, if the compiler can" OFF)
option(COVEY_PORTABLE "On Linux, use the system calls that other systems would" OFF)
option(COVEY_TESTS "Build the tests" OFF)
option(COVEY_WERROR "Treat warnings as errors" OFF)
set(COVEY_SANITIZE "" CACHE STRING "A value for -fsanitize=")
set(COVEY_SUITES ".*" CACHE STRING "A pattern for the suites whose C tests are built by default")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
if(APPLE)
  add_compile_definitions(__APPLE_USE_RFC_3542)
endif()
if(COVEY_PORTABLE)
  add_compile_definitions(CV_PORTABLE=1)
endif()
# No fused multiply-add: a reduction's bits must not depend on the instruction set.
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
                    -ffp-contract=off)
if(COVEY_WERROR)
  add_compile_options(-Werror)
endif()
if(COVEY_SANITIZE)
  add_compile_options(-fsanitize=${COVEY_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${COVEY_SANITIZE})
  # GCC warns that TSan cannot see fences. The board's orders only atomics, which TSan need not see.
  add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
  # Instrumented code draws false ones; the plain build gives the true ones.
  add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

add_subdirectory(src)
add_subdirectory(tools)
add_subdirectory(compat)
add_subdirectory(bench)
add_subdirectory(examples)
if(COVEY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
