target_link_libraries(insight.counters PRIVATE helpers_api)
target_sources(insight.judge PRIVATE ../tools/doctor/judge.c ../tools/doctor/finding.c)
target_include_directories(insight.judge PRIVATE ../tools)

# Puts test doubles in front of the trace's file, and of what an inspector makes a member allocate.
target_link_libraries(insight.mishaps PRIVATE helpers_api)
target_link_options(insight.mishaps PRIVATE LINKER:--wrap=cv_trace_file_open
  LINKER:--wrap=cv_trace_file_close LINKER:--wrap=cv_survey_on_inspect LINKER:--wrap=realloc)
