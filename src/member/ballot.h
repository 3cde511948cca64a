/* What processes ask of a seed, and what it tells them. docs/founding.md has the protocol. */
#ifndef CV_MEMBER_BALLOT_H
#define CV_MEMBER_BALLOT_H

#include "engine/conn.h"
#include "engine/route.h"

#define CV_CONTACTS 8
#define CV_CONTACT_ADDRESSES 4

/* A term is the setting `seed_wait`. */
#define CV_ASKS_PER_TERM 8

/* The part of a card that it takes to dial a process. */
typedef struct cv_contact {
    uint64_t nonce;
    uint64_t network;
    uint8_t links; /* that it listens on */
    uint16_t port;
    uint8_t address_count;
    cv_address addresses[CV_CONTACT_ADDRESSES];
} cv_contact;

/* A founding, as seeds remember it. */
typedef struct cv_record {
    uint64_t id;
    uint64_t epoch;
    uint8_t count; /* 0: there is no record */
    cv_contact contacts[CV_CONTACTS];
} cv_record;

/* These values cross the wire. */
typedef enum cv_purpose {
    CV_PURPOSE_WATCH = 0,
    CV_PURPOSE_BID = 1,
    CV_PURPOSE_GATHER = 2,
    CV_PURPOSE_COMMIT = 3,
    CV_PURPOSE_REPORT = 4,
    CV_PURPOSE_CLAIM = 5 /* by the process whose `rank` is set to 0 */
} cv_purpose;

typedef struct cv_plea {
    cv_purpose purpose;
    cv_contact caller;
    uint64_t round;     /* with the caller's nonce, its ballot */
    cv_time stamp;      /* the caller's own time, which comes back in the answer */
    uint64_t abandoned; /* a founding that the caller gave up before it existed */
    uint32_t abandoned_size;
    cv_record record; /* to commit or report */
} cv_plea;

/* These values cross the wire. */
typedef enum cv_stance {
    CV_STANCE_ABSTAINS = 0, /* it has a fixed rank, or is still joining by `join` */
    CV_STANCE_RETIRED = 1,  /* it has been a member, and no longer is */
    CV_STANCE_FRESH = 2,
    CV_STANCE_FREE = 3,
    CV_STANCE_PROMISED = 4,  /* to `holder` */
    CV_STANCE_GATHERING = 5, /* by `holder` */
    CV_STANCE_HOLDING = 6,   /* `record`, of a job that is not known to run */
    CV_STANCE_RUNNING = 7    /* `record` */
} cv_stance;

typedef struct cv_tell {
    cv_stance stance;
    uint64_t nonce; /* the seed's */
    bool stands_alone, is_member;
    cv_time stamp;
    uint64_t round;   /* the highest that it has promised */
    uint32_t seekers; /* processes that are asking it for a job */
    cv_contact holder;
    cv_record record;
} cv_tell;

cv_contact cv_contact_of(const cv_card *card);

/* Where to find it from here, best first. Returns how many addresses that is. */
int cv_contact_locate(const cv_contact *contact, const cv_engine *engine,
                      cv_address found[CV_CONTACT_ADDRESSES]);
void cv_contact_routes(const cv_contact *contact, const cv_engine *engine, cv_routes *routes);

/* Of the current members. Returns whether this rank is among the contacts. */
bool cv_record_describe(const cv_engine *engine, cv_record *record);

/* These two skip a connection that is backed up: the next one says it all again. */
void cv_plea_send(cv_conn *conn, const cv_plea *ask);
void cv_tell_send(cv_conn *conn, const cv_tell *tell);

/* Fails with what to tell a caller of another version or job. */
CV_MUST_USE covey_status cv_plea_read(const cv_engine *engine, const cv_arrival *arrival,
                                      cv_plea *ask, cv_error *why);
CV_MUST_USE bool cv_tell_read(const cv_arrival *arrival, cv_tell *tell);

/* Paxos orders ballots by round, then by proposer. */
static inline bool cv_ballot_below(uint64_t round, uint64_t nonce, uint64_t other_round,
                                   uint64_t other_nonce)
{
    return round != other_round ? round < other_round : nonce < other_nonce;
}

static inline cv_time cv_term(const cv_engine *engine)
{
    return engine->settings->seed_wait;
}

/* The engine's time with its freezes, during which the seeds' terms have run on. */
static inline cv_time cv_outside_time(const cv_engine *engine)
{
    return engine->now + engine->frozen_for;
}

#endif
