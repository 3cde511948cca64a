target_link_libraries(insight.counters PRIVATE helpers_api)
target_sources(insight.judge PRIVATE ../tools/doctor/judge.c ../tools/doctor/finding.c)
target_include_directories(insight.judge PRIVATE ../tools)
