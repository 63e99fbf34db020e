# The library, its headers, and what find_package(tilewise) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilewise)
set_target_properties(
  tilewise PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
install(TARGETS tilewise EXPORT tilewise INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tilewise TYPE INCLUDE)
install(EXPORT tilewise NAMESPACE tilewise:: FILE tilewise-targets.cmake DESTINATION ${config_folder})

write_basic_package_version_file(tilewise-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/tilewise-config.cmake.in tilewise-config.cmake @ONLY)
install(
  FILES ${PROJECT_BINARY_DIR}/tilewise-config.cmake ${PROJECT_BINARY_DIR}/tilewise-config-version.cmake
  DESTINATION ${config_folder})
