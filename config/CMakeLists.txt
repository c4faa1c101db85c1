add_folder_library(cellsync_config)
target_link_libraries(cellsync_config PUBLIC cellsync_core
                      PRIVATE tomlplusplus::tomlplusplus PkgConfig::libcurl PkgConfig::re2)
