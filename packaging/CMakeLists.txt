# `cmake --install`, and the Debian package that scripts/package makes.
install(TARGETS cellsync)
install(DIRECTORY ../config/examples ../config/monitoring DESTINATION share/cellsync
        PATTERN node_modules EXCLUDE)
install(FILES ../README.md ../CHANGELOG.md DESTINATION share/doc/cellsync)
install(FILES ../LICENSE DESTINATION share/doc/cellsync RENAME copyright)
install(DIRECTORY ../docs DESTINATION share/doc/cellsync)
# The prefix is known only when installing.
configure_file(install_generated.cmake.in install_generated.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install_generated.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The cellsync project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "write-behind cache for Redis and PostgreSQL")
set(CPACK_PACKAGE_DESCRIPTION
    "Applies change events from Kafka to sharded Redis servers, and writes the\nrows back to PostgreSQL, exactly once.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS tzdata)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(script postinst prerm postrm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/${script})
endforeach()
include(CPack)
