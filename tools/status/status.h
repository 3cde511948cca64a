/* The forms in which covey status prints an inspection. Each returns an exit status. */
#ifndef TOOLS_STATUS_STATUS_H
#define TOOLS_STATUS_STATUS_H

#include <covey.h>

#include "cli.h"

int status_print_table(const covey_inspection *inspection);
int status_print_json(const covey_inspection *inspection);
int status_print_metrics(const covey_inspection *inspection);

static inline const char *status_state_name(covey_rank_state state)
{
    static const char *const names[] = {[COVEY_RANK_RUNNING] = "running",
                                        [COVEY_RANK_WAITING] = "waiting",
                                        [COVEY_RANK_SILENT] = "silent",
                                        [COVEY_RANK_LEFT] = "left",
                                        [COVEY_RANK_LOST] = "lost"};
    return (size_t)state < CLI_COUNT_OF(names) ? names[state] : "unknown";
}

/* How many entries of `links` are in use. */
static inline int status_link_count(const covey_counters *counters)
{
    int count = 0;
    while (counters && count < COVEY_COUNTED_LINKS && counters->links[count].name[0])
        count++;
    return count;
}

#endif
