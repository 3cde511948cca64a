/*
 * Copies the ranks' output to one descriptor in whole lines. Each relay has a thread of its own,
 * so a reader that stalls holds up nothing but the ranks that write to it.
 */
#ifndef TOOLS_RUN_RELAY_H
#define TOOLS_RUN_RELAY_H

#include <stdbool.h>

typedef struct relay relay;

/* Functions that can fail set errno. A relay lasts as long as the process. */
relay *relay_create(int destination, int max_sources, bool tagged);

/*
 * Before relay_start: returns a close-on-exec descriptor for `rank` to write to, or -1. The lines
 * of a negative rank get no tag. With `terminal` it tries a pseudo-terminal, to which stdio sends
 * each line at once.
 */
int relay_open_source(relay *self, int rank, bool terminal);

bool relay_start(relay *self);

/* Asks it to pass on what has been written so far, then `last_words`, which must stay valid. */
void relay_finish(relay *self, const char *last_words);

/* Becomes readable when the relay has finished. */
int relay_done_fd(const relay *self);

/* The errno of a write that failed for another reason than that the reader left, or 0. */
int relay_error(const relay *self);

#endif
