# A user's project, with Covey installed or, if COVEY_SOURCE names its checkout, built within.
cmake_minimum_required(VERSION 3.20)
project(consumer C CXX)

if(COVEY_SOURCE)
  add_subdirectory(${COVEY_SOURCE} covey)
else()
  find_package(covey 0.1 REQUIRED)
endif()

foreach(language c cpp)
  add_executable(job_${language} job.${language})
  target_link_libraries(job_${language} PRIVATE covey::covey)
endforeach()
