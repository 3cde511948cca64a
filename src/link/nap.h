/* For a link whose work no descriptor announces: the longer it has been calm, the longer it naps.
 */
#ifndef CV_LINK_NAP_H
#define CV_LINK_NAP_H

#include <stdbool.h>

#include "base/compiler.h"
#include "os/clock.h"

#define CV_SHORTEST_NAP (50 * CV_MICROSECOND)
#define CV_LONGEST_NAP (4 * CV_MILLISECOND)

typedef struct cv_nap {
    bool stirred; /* the link sets this when anything moves */
    cv_time calm_since;
} cv_nap;

/* When a nap that starts now ends: after an eighth of the calm, within those bounds. */
static inline cv_time cv_nap_end(cv_nap *nap)
{
    cv_time now = cv_clock_now();
    if (nap->stirred)
        *nap = (cv_nap){.calm_since = now};
    return now + cv_max(CV_SHORTEST_NAP, cv_min((now - nap->calm_since) / 8, CV_LONGEST_NAP));
}

#endif
