/* One process's lines to all the listed seeds, and the count of what they say. */
#ifndef CV_MEMBER_CANVASS_H
#define CV_MEMBER_CANVASS_H

#include "member/line.h"

#define CV_SEED_ADDRESSES 4

/* An entry of the setting `seed`, looked up. */
typedef struct cv_listed_seed {
    cv_address addresses[CV_SEED_ADDRESSES];
    size_t address_count; /* 0 if its name is unknown */
    bool is_local;        /* so its port is for this host's processes to take */
} cv_listed_seed;

typedef struct cv_canvass {
    cv_engine *engine;
    cv_plea ask;
    int count;
    cv_line *lines;
} cv_canvass;

/* Each seed's process is counted once. The lines are NULL where none says so. */
typedef struct cv_tally {
    int answers, faults;
    int free;
    int backers;      /* have promised themselves to this process, or hold its record */
    int recorders;    /* hold the record in the ask, as of less than half a term ago */
    uint32_t seekers; /* the most that any one has */
    uint64_t highest_round;
    uint64_t round_to_beat;  /* of those that would back this process but for its round */
    bool outbid;             /* by a higher ballot */
    const cv_line *running;  /* another job than that in the ask */
    const cv_line *holding;  /* likewise */
    const cv_line *gatherer; /* names another, with the highest ballot */
    const cv_line *fault;
} cv_tally;

typedef struct cv_seeds_text {
    char text[160];
} cv_seeds_text;

/* The setting `seed`, as the user wrote it. */
cv_seeds_text cv_seeds_name(const cv_settings *settings);

void cv_seed_add_routes(cv_routes *routes, const cv_engine *engine, const cv_address *address);

/* False if memory has run out. It must not move afterwards. */
CV_MUST_USE bool cv_canvass_init(cv_canvass *canvass, cv_engine *engine,
                                 const cv_listed_seed *seeds);
void cv_canvass_destroy(cv_canvass *canvass);

/* In every tick, one of these two. */
void cv_canvass_tick(cv_canvass *canvass);
void cv_canvass_rest(cv_canvass *canvass);

/* Sends the ask now. */
void cv_canvass_ask(cv_canvass *canvass, cv_purpose purpose);

cv_tally cv_canvass_tally(const cv_canvass *canvass);

/* By its entry in the list if it is a seed, for it may not know that address itself. */
void cv_canvass_routes_to(const cv_canvass *canvass, const cv_contact *contact, cv_routes *routes);

/* Why no job can be founded or joined, as a clause. */
void cv_canvass_explain(const cv_canvass *canvass, cv_error *why);

static inline int cv_canvass_majority(const cv_canvass *canvass)
{
    return canvass->count / 2 + 1;
}

#endif
