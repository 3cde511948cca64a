/*
 * A word of shared memory that the kernel marks when this process exits. It does so before it frees
 * the process's memory, which for a large one takes seconds, and only after that do sockets close.
 * Where the system cannot, or no thread can be started, the word is simply never marked.
 */
#ifndef CV_OS_LIFELINE_H
#define CV_OS_LIFELINE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct cv_lifeline cv_lifeline;

/* NULL if there can be none. */
cv_lifeline *cv_lifeline_create(void);
void cv_lifeline_destroy(cv_lifeline *line);

/* Lets go of the last word, and takes this one unless it is NULL. */
void cv_lifeline_tie(cv_lifeline *line, _Atomic uint32_t *word);

/* What the kernel leaves in the word. */
#define CV_LIFELINE_CUT 0x40000000U

#endif
