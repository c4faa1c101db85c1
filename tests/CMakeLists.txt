find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# A GoogleTest program of the C++ files in the folder of its name.
function(add_suite name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name}_tests ${sources})
  unite_by_folder(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE cellsync_daemon GTest::gmock_main ${ARGN})
  target_precompile_headers(${name}_tests PRIVATE ${COMMON_HEADERS} <gmock/gmock.h>)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endfunction()

add_subdirectory(fakes)
add_suite(unit)
add_suite(simulation cellsync_fakes)
# These need the addresses of a stack in their environment.
add_suite(properties rapidcheck)
add_suite(contract cellsync_fakes)

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  foreach(name entry event query)
    add_executable(fuzz_${name} fuzz/${name}.cpp)
    target_link_libraries(fuzz_${name} PRIVATE cellsync_core)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()
