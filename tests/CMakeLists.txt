# Every tests/SUITE/test_NAME.c or .py is the test SUITE.NAME, labelled SUITE. A suite's other .c
# files are linked into each of its tests, and tests/support into all. Each tests/programs/NAME.c
# is a user of the public API that the Python tests start.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

add_library(test_base INTERFACE)
target_include_directories(test_base INTERFACE .
  $<TARGET_PROPERTY:covey_objects,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(test_base INTERFACE
  $<TARGET_PROPERTY:covey_objects,INTERFACE_COMPILE_DEFINITIONS>)
target_link_libraries(test_base INTERFACE covey_static PkgConfig::CMOCKA)

# Makes the library helpers_FOLDER from the folder's files that are not tests.
function(add_helpers folder)
  file(GLOB helpers CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")
  if(helpers)
    add_library(helpers_${folder} STATIC EXCLUDE_FROM_ALL ${helpers})
    target_link_libraries(helpers_${folder} PUBLIC ${ARGN})
  else()
    add_library(helpers_${folder} INTERFACE)
    target_link_libraries(helpers_${folder} INTERFACE ${ARGN})
  endif()
endfunction()
add_helpers(support test_base)
add_helpers(api helpers_support)
add_helpers(rpc helpers_api)
add_helpers(groups helpers_api)
add_helpers(recovery helpers_api)
add_helpers(training helpers_api)
add_helpers(coll helpers_api)
target_link_options(helpers_coll INTERFACE LINKER:--wrap=cv_host_describe)

# ./dev test has four slots: a test takes two, or one if it mostly waits for limits to run out.
# Long tests start first, so that none is left running alone at the end.
set(waiting_tests "^(job\\.(absences|freezes|pauses)|recovery\\.(losses|partitions)|founding\\.(assigned|hosts|lone_seed)|network\\.(firewalls|losses|outages))$")
set(long_tests "^(sim\\..*|job\\.memory|groups\\.resources|api\\.allreduce|tools\\.(bench|run))$")

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c */test_*.py)
foreach(file ${tests})
  string(REGEX MATCH "^(.*)/test_(.*)\\.(c|py)$" matched ${file})
  set(suite ${CMAKE_MATCH_1})
  set(name ${suite}.${CMAKE_MATCH_2})
  if(CMAKE_MATCH_3 STREQUAL "c")
    if(NOT TARGET helpers_${suite})
      add_helpers(${suite} helpers_support)
    endif()
    add_executable(${name} ${file})
    target_link_libraries(${name} PRIVATE helpers_${suite})
    if(NOT suite MATCHES "^(${COVEY_SUITES})$")
      set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
    add_test(NAME ${name} COMMAND ${name})
  elseif(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${suite}/python.sh)
    add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${suite}/python.sh -B
                                  ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  else()
    add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  endif()
  # A test never sees the user's own key file.
  set(environment TEST_BUILD=${PROJECT_BINARY_DIR} TEST_SANITIZE=${COVEY_SANITIZE}
                  TEST_CC=${CMAKE_C_COMPILER} PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}
                  XDG_CONFIG_HOME=${PROJECT_BINARY_DIR}/tests/config)
  set_tests_properties(${name} PROPERTIES LABELS ${suite} TIMEOUT 600 SKIP_RETURN_CODE 77
                                          ENVIRONMENT "${environment}" PROCESSORS 2)
  if(name MATCHES "${waiting_tests}")
    set_tests_properties(${name} PROPERTIES PROCESSORS 1 COST 20)
  elseif(name MATCHES "${long_tests}")
    set_tests_properties(${name} PROPERTIES COST 30)
  endif()
endforeach()

# What a suite needs beyond that, it says itself.
file(GLOB extras CONFIGURE_DEPENDS */suite.cmake)
foreach(file ${extras})
  include(${file})
endforeach()

file(GLOB programs CONFIGURE_DEPENDS programs/*.c)
foreach(file ${programs})
  get_filename_component(name ${file} NAME_WE)
  add_executable(${name} ${file})
  target_link_libraries(${name} PRIVATE helpers_support)
endforeach()
