#include "member/decree.h"

#include <stdlib.h>

#define HEAD_BYTES 29
#define REMOVAL_BYTES 5

cv_blob *cv_blob_create(const void *bytes, size_t length)
{
    cv_blob *blob = malloc(sizeof *blob + length);
    if (!blob)
        return NULL;
    blob->length = length;
    if (bytes)
        memcpy(blob->bytes, bytes, length);
    return blob;
}

bool cv_decree_init(cv_decree *decree, size_t removals, size_t omitted, size_t joiners)
{
    *decree = (cv_decree){.removals = calloc(removals + 1, sizeof *decree->removals),
                          .omitted = calloc(omitted + 1, sizeof *decree->omitted),
                          .joiners = calloc(joiners + 1, sizeof *decree->joiners)};
    if (decree->removals && decree->omitted && decree->joiners)
        return true;
    cv_decree_destroy(decree);
    return false;
}

void cv_decree_destroy(cv_decree *decree)
{
    free(decree->removals);
    free(decree->omitted);
    free(decree->joiners);
}

void cv_joiner_card_put(cv_writer *writer, const cv_card *card)
{
    uint8_t bytes[CV_CARD_BYTES];
    cv_card_encode(card, bytes);
    cv_put_bytes(writer, bytes, sizeof bytes);
    cv_put_u32(writer, card->position);
}

void cv_joiner_card_get(cv_reader *reader, cv_card *card)
{
    uint8_t bytes[CV_CARD_BYTES];
    cv_get_bytes(reader, bytes, sizeof bytes);
    reader->failed |= !cv_card_decode(bytes, card);
    card->position = cv_get_u32(reader);
}

static size_t most_bytes(const cv_decree *decree)
{
    size_t bytes = HEAD_BYTES + CV_ERROR_BYTES + decree->omitted_count * sizeof(uint32_t) +
                   (size_t)decree->joiner_count * CV_JOINER_BYTES;
    for (uint32_t i = 0; i < decree->removal_count; i++)
        bytes += REMOVAL_BYTES + (decree->removals[i].exit == CV_EXIT_LOST ? CV_ERROR_BYTES : 0);
    return bytes;
}

cv_blob *cv_decree_encode(const cv_decree *decree)
{
    cv_blob *blob = cv_blob_create(NULL, most_bytes(decree));
    if (!blob)
        return NULL;
    cv_writer writer = cv_writer_of(blob->bytes, blob->length);
    cv_put_u32(&writer, decree->removal_count);
    cv_put_u32(&writer, decree->omitted_count);
    cv_put_u32(&writer, decree->joiner_count);
    cv_put_u8(&writer, (uint8_t)decree->outcome);
    cv_put_u64(&writer, decree->group);
    cv_put_u64(&writer, decree->flags);
    if (decree->outcome >= CV_OUTCOME_TOO_FEW)
        cv_error_put(&writer, &decree->failure);
    for (uint32_t i = 0; i < decree->removal_count; i++) {
        const cv_removal *removal = &decree->removals[i];
        cv_put_u32(&writer, removal->index);
        cv_put_u8(&writer, (uint8_t)removal->exit);
        if (removal->exit == CV_EXIT_LOST)
            cv_error_put(&writer, &removal->why);
    }
    cv_put_bytes(&writer, decree->omitted, decree->omitted_count * sizeof(uint32_t));
    for (uint32_t i = 0; i < decree->joiner_count; i++)
        cv_joiner_card_put(&writer, &decree->joiners[i]);
    blob->length = writer.used;
    return blob;
}

static bool is_member(const cv_engine *engine, uint32_t index)
{
    return index < engine->size && engine->roster[index].tenure == CV_TENURE_MEMBER;
}

/* Their indices rise, so none is there twice. */
static void get_removals(const cv_engine *engine, cv_reader *reader, cv_decree *decree)
{
    for (uint32_t i = 0; i < decree->removal_count && !reader->failed; i++) {
        cv_removal *removal = &decree->removals[i];
        removal->index = cv_get_u32(reader);
        uint8_t exit = cv_get_u8(reader);
        removal->exit = (cv_exit)exit;
        if (exit == CV_EXIT_LOST)
            cv_error_get(reader, &removal->why);
        reader->failed |= exit > CV_EXIT_DISMISSED || !is_member(engine, removal->index) ||
                          (i > 0 && removal->index <= removal[-1].index);
    }
}

/* Likewise their slots, each of which is vacant or the roster's next. */
static void get_joiners(const cv_engine *engine, cv_reader *reader, cv_decree *decree)
{
    uint32_t least = 0;
    for (uint32_t i = 0; i < decree->joiner_count && !reader->failed; i++) {
        cv_joiner_card_get(reader, &decree->joiners[i]);
        uint32_t slot = decree->joiners[i].member.index;
        reader->failed |= slot < least || slot > cv_max(engine->size, least) ||
                          slot >= CV_MAX_RANKS || is_member(engine, slot);
        least = slot + 1;
    }
}

covey_status cv_decree_decode(const cv_engine *engine, cv_reader reader, cv_decree *decree)
{
    uint32_t removals = cv_get_u32(&reader);
    uint32_t omitted = cv_get_u32(&reader);
    uint32_t joiners = cv_get_u32(&reader);
    uint8_t outcome = cv_get_u8(&reader);
    if (removals >= engine->view_size || omitted > engine->view_size ||
        outcome > CV_OUTCOME_ABORTED ||
        joiners > (outcome == CV_OUTCOME_FORMED ? CV_DECREE_JOINERS : 0))
        return COVEY_ERR_SYSTEM;
    if (!cv_decree_init(decree, removals, omitted, joiners))
        return COVEY_ERR_RESOURCE;
    decree->removal_count = removals;
    decree->omitted_count = omitted;
    decree->joiner_count = joiners;
    decree->outcome = (cv_outcome)outcome;
    decree->group = cv_get_u64(&reader);
    decree->flags = cv_get_u64(&reader);
    if (outcome >= CV_OUTCOME_TOO_FEW)
        cv_error_get(&reader, &decree->failure);
    get_removals(engine, &reader, decree);
    for (uint32_t i = 0; i < omitted; i++) {
        decree->omitted[i] = cv_get_u32(&reader);
        reader.failed |= !is_member(engine, decree->omitted[i]);
    }
    get_joiners(engine, &reader, decree);
    if (!reader.failed)
        return COVEY_OK;
    cv_decree_destroy(decree);
    return COVEY_ERR_SYSTEM;
}
