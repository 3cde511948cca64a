# The extension module. For a wheel it is installed with the library and the tool; otherwise it
# goes into a package made of links to the sources, which PYTHONPATH=BUILD/python finds.
if(SKBUILD)
  find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python3 3.9 QUIET COMPONENTS Interpreter Development.Module)
endif()
if(NOT Python3_Development.Module_FOUND)
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/covey)
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python3_add_library(covey_python MODULE WITH_SOABI ${sources})
target_link_libraries(covey_python PRIVATE covey Threads::Threads)
set_target_properties(covey_python PROPERTIES OUTPUT_NAME _core C_VISIBILITY_PRESET hidden
                                              LIBRARY_OUTPUT_DIRECTORY ${package})

get_target_property(optimised covey INTERPROCEDURAL_OPTIMIZATION)
if(optimised)
  set_target_properties(covey_python PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()

# The stable ABI has had buffers since 3.11. With it, one wheel serves every later version.
if(Python3_VERSION VERSION_GREATER_EQUAL 3.11 AND (SKBUILD_SABI_COMPONENT OR NOT SKBUILD))
  target_compile_definitions(covey_python PRIVATE Py_LIMITED_API=0x030B0000)
  set_target_properties(covey_python PROPERTIES SUFFIX .abi3.so)
endif()

if(NOT SKBUILD)
  set_target_properties(covey_python PROPERTIES EXCLUDE_FROM_ALL ON)
  add_dependencies(covey_python covey_tool covey_mpi)
  file(MAKE_DIRECTORY ${package})
  foreach(folder bin lib)
    file(CREATE_LINK ../../${folder} ${package}/${folder} SYMBOLIC)
  endforeach()
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/covey covey/*)
  list(REMOVE_ITEM entries __pycache__)
  foreach(entry ${entries})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/covey/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
  return()
endif()

set_target_properties(covey_python PROPERTIES INSTALL_RPATH ${COVEY_ORIGIN}/lib)
set_target_properties(covey_tool PROPERTIES INSTALL_RPATH ${COVEY_ORIGIN}/../lib)
install(TARGETS covey_mpi DESTINATION covey/lib COMPONENT python)
install(TARGETS covey_python DESTINATION covey COMPONENT python)
install(TARGETS covey_tool DESTINATION covey/bin COMPONENT python)
# A wheel cannot hold links, so the library goes in once, under the name that the loader asks for.
install(PROGRAMS $<TARGET_FILE:covey> DESTINATION covey/lib
        RENAME $<TARGET_SONAME_FILE_NAME:covey> COMPONENT python)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION covey/include COMPONENT python)
