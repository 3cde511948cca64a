/* A sorted array of records that each begin with a 64-bit key. Not locked. */
#ifndef CV_RPC_TABLE_H
#define CV_RPC_TABLE_H

#include "base/error.h"

#define CV_TABLE_LIMIT 65536

/* Ready when zeroed but for the first two. */
typedef struct cv_table {
    const char *name; /* of its records, in the plural */
    size_t stride;
    size_t count, capacity;
    uint8_t *records;
} cv_table;

/* NULL if there is none. The pointer lasts until the table changes. */
const void *cv_table_find(const cv_table *table, uint64_t key);

/* Copies `record` in, over any that has its key. */
CV_MUST_USE covey_status cv_table_put(cv_table *table, const void *record, cv_error *error);

void cv_table_remove(cv_table *table, uint64_t key);
void cv_table_clear(cv_table *table);

#endif
