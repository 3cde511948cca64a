# What `cmake --install` puts in place, and the package that CPack makes of it. Nothing that is
# installed names its prefix, so the tree may be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(staged ${PROJECT_BINARY_DIR}/staged)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/covey)

# The path from one installed folder to another.
function(path_between result from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH path ${from} ${to})
  string(REGEX REPLACE "/$" "" path ${path})
  set(${result} ${path} PARENT_SCOPE)
endfunction()

path_between(bin_to_lib ${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_LIBDIR})
set_target_properties(covey_tool PROPERTIES INSTALL_RPATH ${COVEY_ORIGIN}/${bin_to_lib})
install(TARGETS covey EXPORT covey INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS covey_static covey_tool)
install(TARGETS covey_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)

install(EXPORT covey NAMESPACE covey:: FILE covey-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${staged}/covey-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${staged}/covey-config-version.cmake DESTINATION ${package_folder})

path_between(pc_to_include ${CMAKE_INSTALL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_INCLUDEDIR})
get_directory_property(static_needs DIRECTORY src DEFINITION static_needs)
list(JOIN static_needs " " static_needs)
configure_file(cmake/covey.pc.in ${staged}/covey.pc @ONLY)
install(FILES ${staged}/covey.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES tools/completion/covey.bash RENAME covey
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES tools/completion/covey.zsh RENAME _covey
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)

# The pages come from the tool's own help, so it has to run here.
if(NOT CMAKE_CROSSCOMPILING AND NOT COVEY_SANITIZE)
  set(man_script ${PROJECT_SOURCE_DIR}/scripts/man-pages.sh)
  file(GLOB headers include/*.h)
  add_custom_command(OUTPUT ${staged}/man/man1/covey.1
                     COMMAND ${man_script} $<TARGET_FILE:covey_tool> ${staged}/man ${headers}
                     DEPENDS covey_tool covey ${man_script} ${headers} VERBATIM)
  add_custom_target(covey_man_pages ALL DEPENDS ${staged}/man/man1/covey.1)
  install(DIRECTORY ${staged}/man/ TYPE MAN)
endif()

if(top_level)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Covey project")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
      GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The library, its headers, and the covey tool.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libibverbs1, openssh-client")
  include(CPack)
endif()
