# Its length is the caller's to choose, and it keeps deadlines of its own.
set_tests_properties(chaos.chaos PROPERTIES TIMEOUT 86400)
