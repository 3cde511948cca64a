/*
 * A word of shared memory that the kernel marks when this process exits. It does so before it frees
 * the process's memory, which for a large one takes seconds, and only after that do sockets close.
 * Where the system cannot, or no thread can be started, the word is simply never marked.
 */
#ifndef CV_OS_TRIPWIRE_H
#define CV_OS_TRIPWIRE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct cv_tripwire cv_tripwire;

/* NULL if there can be none. */
cv_tripwire *cv_tripwire_create(void);
void cv_tripwire_destroy(cv_tripwire *wire);

/* Lets go of the last word, and takes this one unless it is NULL. */
void cv_tripwire_tie(cv_tripwire *wire, _Atomic uint32_t *word);

/* What the kernel leaves in the word. */
#define CV_TRIPPED 0x40000000U

#endif
