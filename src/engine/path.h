/*
 * Finds a chain of relays to a member. No rank knows which pairs can reach each other, so it takes
 * the shortest chain that looks likely, learns where that is blocked, and searches again.
 */
#ifndef CV_ENGINE_PATH_H
#define CV_ENGINE_PATH_H

#include "engine/engine.h"

/* The most chains that one search tries. */
#define CV_PATH_TRIES 32

/* Members' indices, from the dialler to the far end. */
typedef struct cv_path {
    uint32_t length;
    uint32_t at[CV_HOP_LIMIT + 1];
} cv_path;

typedef struct cv_blockage {
    uint32_t from, to;
    bool gone; /* `to` is, for everyone */
} cv_blockage;

typedef struct cv_search {
    uint32_t goal;
    bool guesses;     /* beyond the topology, if that has no chain; a mesh offers only guesses */
    bool desperate;   /* then even through members that are leaving */
    cv_path shunned;  /* a chain that has gone quiet; its relays are left out */
    uint32_t blocked; /* tries so far */
    cv_blockage blockages[CV_PATH_TRIES];
} cv_search;

/* False if no chain is left within the hop limit, or memory has run out. */
bool cv_path_find(const cv_engine *engine, const cv_search *search, cv_path *path);

#endif
