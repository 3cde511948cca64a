#include "rpc/table.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static uint8_t *record_at(const cv_table *table, size_t index)
{
    return table->records + index * table->stride;
}

static uint64_t key_of(const void *record)
{
    uint64_t key;
    memcpy(&key, record, sizeof key);
    return key;
}

/* Returns whether `key` is there, and says where it is or would go. */
static bool search(const cv_table *table, uint64_t key, size_t *index)
{
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (key_of(record_at(table, middle)) < key)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    return low < table->count && key_of(record_at(table, low)) == key;
}

const void *cv_table_find(const cv_table *table, uint64_t key)
{
    size_t index;
    return search(table, key, &index) ? record_at(table, index) : NULL;
}

static covey_status make_room(cv_table *table, cv_error *error)
{
    if (table->count == CV_TABLE_LIMIT) {
        return cv_fail(error, COVEY_ERR_RESOURCE, "this rank has %d %s, which is the limit",
                       CV_TABLE_LIMIT, table->name);
    }
    if (table->count < table->capacity)
        return COVEY_OK;
    size_t capacity = cv_max(8, 2 * table->capacity);
    uint8_t *records = realloc(table->records, capacity * table->stride);
    if (!records)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the table of %s", table->name);
    table->records = records;
    table->capacity = capacity;
    return COVEY_OK;
}

covey_status cv_table_put(cv_table *table, const void *record, cv_error *error)
{
    size_t index;
    if (!search(table, key_of(record), &index)) {
        CV_TRY(make_room(table, error));
        memmove(record_at(table, index + 1), record_at(table, index),
                (table->count - index) * table->stride);
        table->count++;
    }
    memcpy(record_at(table, index), record, table->stride);
    return COVEY_OK;
}

void cv_table_remove(cv_table *table, uint64_t key)
{
    size_t index;
    if (!search(table, key, &index))
        return;
    table->count--;
    memmove(record_at(table, index), record_at(table, index + 1),
            (table->count - index) * table->stride);
}

void cv_table_clear(cv_table *table)
{
    free(table->records);
    *table = (cv_table){.name = table->name, .stride = table->stride};
}
