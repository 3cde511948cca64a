add_library(fake_pmix SHARED ${CMAKE_CURRENT_LIST_DIR}/doubles/fake_pmix.c)
set_target_properties(fake_pmix PROPERTIES OUTPUT_NAME pmix SOVERSION 2
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles/fake_pmix)
