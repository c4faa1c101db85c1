# Some builds of libpqxx link only with C++17 code, so it stays inside one file.
add_library(cellsync_pqxx STATIC postgres/session.cpp)
set_target_properties(cellsync_pqxx PROPERTIES CXX_STANDARD 17)
if(libpqxx_VERSION VERSION_LESS 7)
  target_compile_definitions(cellsync_pqxx PRIVATE PQXX_HAVE_OPTIONAL)
endif()
# Deprecated are 6's only way to turn off silent reconnection, and 7's to stream rows of any width.
target_compile_options(cellsync_pqxx PRIVATE -Wno-deprecated-declarations)
target_link_libraries(cellsync_pqxx PRIVATE PkgConfig::libpqxx PkgConfig::libpq)

add_folder_library(cellsync_connectors)
target_link_libraries(
  cellsync_connectors
  PUBLIC cellsync_core cellsync_pqxx spdlog::spdlog PkgConfig::libuv
  PRIVATE PkgConfig::hiredis PkgConfig::libmicrohttpd PkgConfig::libsystemd PkgConfig::openssl
          PkgConfig::rdkafka PkgConfig::re2)
if(hiredis_ssl_FOUND)
  set_source_files_properties(redis/tls.cpp PROPERTIES COMPILE_DEFINITIONS CELLSYNC_REDIS_TLS)
  target_link_libraries(cellsync_connectors PRIVATE PkgConfig::hiredis_ssl)
endif()
