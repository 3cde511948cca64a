/* The two checks that every example makes. Each ends the process when it fails. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <stdio.h>
#include <stdlib.h>

#include <covey.h>

/* A call must succeed. */
#define CHECK(call) require((call) == COVEY_OK, #call, __FILE__, __LINE__, 1)

/* A result must be right. */
#define EXPECT(condition) require(condition, #condition, __FILE__, __LINE__, 0)

static inline void require(int holds, const char *text, const char *file, int line, int is_call)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: %s: %s\n", file, line, text, is_call ? covey_last_error() : "not so");
    exit(EXIT_FAILURE);
}

#endif
