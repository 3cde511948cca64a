# Puts a test double in front of the library's own allocations.
target_link_options(security.exhaustion PRIVATE
  LINKER:--wrap=malloc LINKER:--wrap=calloc LINKER:--wrap=realloc)
