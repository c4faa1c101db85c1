cmake_minimum_required(VERSION 3.25)
project(cellsync VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(CTest)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # It takes the temporaries in a coroutine's frame for uninitialised.
  add_compile_options(-Wno-maybe-uninitialized)
  # Under these checks it cannot compare a function with null at compile time, as newer Abseil does.
  add_compile_options(-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
endif()
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR})

find_package(absl REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(simdjson REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(Protobuf REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(module gmpxx hiredis icu-uc libcurl libmicrohttpd libpq libpqxx libsystemd libuv openssl
               prometheus-cpp-core rdkafka re2 zlib)
  pkg_check_modules(${module} REQUIRED IMPORTED_TARGET ${module})
endforeach()
pkg_check_modules(hiredis_ssl IMPORTED_TARGET hiredis_ssl)
find_library(PG_QUERY pg_query REQUIRED)

# Parsing these again for each file would be most of the build.
set(COMMON_HEADERS
    <algorithm> <coroutine> <deque> <functional> <map> <memory> <optional> <random> <span> <string>
    <vector> <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
    <absl/status/statusor.h> <absl/time/time.h> <fmt/format.h>)

# With CMAKE_UNITY_BUILD, each folder is one unit, so that its files share their templates' code.
function(unite_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# A library of the C++ files under the current folder.
function(add_folder_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/(main|postgres/session)\\.cpp$")
  add_library(${name} STATIC ${sources})
  unite_by_folder(${name} ${sources})
  target_precompile_headers(${name} PRIVATE ${COMMON_HEADERS})
endfunction()

add_subdirectory(core)
add_subdirectory(config)
add_subdirectory(connectors)
add_subdirectory(daemon)
add_subdirectory(packaging)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
