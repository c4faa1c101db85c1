add_folder_library(cellsync_daemon)
target_link_libraries(cellsync_daemon PUBLIC cellsync_config cellsync_connectors
                      PkgConfig::prometheus-cpp-core PRIVATE nlohmann_json::nlohmann_json PkgConfig::icu-uc PkgConfig::openssl
                      PkgConfig::re2)
configure_file(version.h.in version.h)

add_executable(cellsync main.cpp)
target_link_libraries(cellsync PRIVATE cellsync_daemon)
# The sanitizers bring their own allocator.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(cellsync PRIVATE PkgConfig::jemalloc)
  target_link_options(cellsync PRIVATE LINKER:--export-dynamic-symbol=malloc_conf)
endif()
set_target_properties(cellsync PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
