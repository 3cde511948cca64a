/* The links of a site's first two ranks, on a rig, and a bulk pipe between them. */
#ifndef TESTS_FABRIC_PAIR_H
#define TESTS_FABRIC_PAIR_H

#include "fabric/site.h"

typedef struct pair {
    rig *rig;
    end *out, *in;
} pair;

/* The first leaves out the pipe. */
pair make_pair(void);
pair connect_pair(void);

void send_more(const pair *ends, size_t bytes);

/* Dials from the first to the second, and returns why that failed. */
const char *dial_in_vain(const pair *ends);

/* Also checks the site. */
void disconnect(pair *ends);

#endif
