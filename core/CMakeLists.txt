add_library(cellsync_formats STATIC)
foreach(proto model/schema journal/journal)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${proto}.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/${proto}.pb.h)
  add_custom_command(
    OUTPUT ${generated}
    COMMAND protobuf::protoc --cpp_out ${PROJECT_BINARY_DIR} core/${proto}.proto
    DEPENDS ${proto}.proto
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  target_sources(cellsync_formats PRIVATE ${generated})
endforeach()
target_compile_options(cellsync_formats PRIVATE -w)
set_target_properties(cellsync_formats PROPERTIES UNITY_BUILD OFF)
target_link_libraries(cellsync_formats PUBLIC protobuf::libprotobuf)

add_folder_library(cellsync_core)
target_link_libraries(
  cellsync_core
  PUBLIC cellsync_formats absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::node_hash_map
         absl::int128 absl::statusor absl::strings absl::time fmt::fmt PkgConfig::gmpxx
         PkgConfig::zlib
  PRIVATE simdjson::simdjson PkgConfig::icu-uc PkgConfig::openssl PkgConfig::re2 ${PG_QUERY})
