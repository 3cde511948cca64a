/*
 * How ranks become a job, in two all-gathers and a handshake:
 *
 *   1. They gather their cards.
 *   2. Each tries to map the segment of the lowest rank that looks to be on its host, and they
 *      gather who succeeded. So all agree on the placement, and on any fallback from shared memory.
 *      The same round carries the details of their cables' queue pairs: see booking.h.
 *   3. Each connects to its monitors.
 *
 * The gathering is done by the seed (seed.c on rank 0, guest.c on the others), or by the driver
 * over its caller's side channel. Where ranks are assigned, founding.c first settles who is which.
 */
#ifndef CV_MEMBER_FORMATION_H
#define CV_MEMBER_FORMATION_H

#include "engine/group.h"
#include "engine/request.h"
#include "member/booking.h"
#include "member/founding.h"

/* The seed repeats who is missing, so that its guests can tell when it has itself gone silent. */
#define CV_SEED_WORDS_PER_TIMEOUT 8

/* A card, or a placement and bookings. */
#define CV_MOST_PART_BYTES (sizeof(uint32_t) + CV_MOST_BOOKING_BYTES)

typedef struct cv_guest cv_guest;
typedef struct cv_job_config cv_job_config;
typedef struct cv_seed cv_seed;

typedef enum cv_stage {
    CV_STAGE_CARDS,
    CV_STAGE_MAPPING,
    CV_STAGE_PLACEMENT,
    CV_STAGE_CONNECTING,
    CV_STAGE_FAILING, /* the seed is still telling its guests why */
    CV_STAGE_OVER
} cv_stage;

struct cv_formation {
    cv_request request;
    cv_task task;
    cv_group *world;
    cv_stage stage;
    cv_founding founding;
    const char *key_origin;
    cv_seed *seed;
    cv_guest *guest;
    cv_segment *segment; /* until the board takes it */
    uint32_t leader;
    unsigned wrong_keys;

    /* This rank's part in the current all-gather. */
    uint8_t part[CV_MOST_PART_BYTES];
    size_t part_bytes;

    /* Without a seed: the driver must gather `part` and call cv_formation_gathered, or else the
     * request has ended. */
    bool needs_driver;
};

void cv_formation_start(cv_formation *formation, cv_engine *engine, cv_group *world,
                        const cv_job_config *config);
void cv_formation_destroy(cv_formation *formation);

/* `parts` holds every rank's, in rank order. */
void cv_formation_gathered(cv_formation *formation, const uint8_t *parts);

/* The last stage, once the roster is settled: meets the monitors. */
void cv_formation_connect(cv_formation *formation);

/* Harmless once it has failed or ended. */
void cv_formation_fail(cv_formation *formation, const cv_error *why);

void cv_formation_out_of_memory(cv_formation *formation);

/* Says why the seed rejected this rank's key or certificate, and what to do about that. */
void cv_formation_blame_key(const cv_formation *formation, int rank, const char *detail,
                            cv_error *why);

/* The ways on from founding: as rank 0, as its guest, or into a job that runs. */
void cv_formation_host(cv_formation *formation);
void cv_formation_attend(cv_formation *formation, const cv_routes *routes);
void cv_formation_join(cv_formation *formation, const cv_address *members, int count);

/* Warns of the first few only. */
void cv_log_wrong_key(const cv_log *log, const cv_address *caller, unsigned *logged);

/* The engine's hooks. */
void cv_formation_tick(cv_formation *formation);
void cv_formation_on_guest(cv_engine *engine, cv_conn *conn, const cv_arrival *join);
void cv_formation_on_wrong_key(cv_engine *engine, const cv_address *caller);
void cv_formation_on_fetched(cv_engine *engine, cv_segment *segment, const char *detail);

#endif
