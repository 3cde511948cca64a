/* Bad input to a seed: from the wire, and from a program. */
#include "member/ballot.h"
#include "support/test.h"

#define TRIES 20000

/* Mostly small numbers, so that many of the counts and kinds in it are within their bounds. */
static cv_arrival make_noise(rng *random, cv_frame_type type, cv_writer *writer)
{
    static const uint8_t bytes[] = {0, 0, 0, 0, 1, 1, 2, 4, 4, 6, 7, 8, 9, 255};
    for (uint64_t left = rng_below(random, 400); left > 0; left--)
        cv_put_u8(writer, bytes[rng_below(random, CV_COUNT_OF(bytes))]);
    return (cv_arrival){.frame = {.type = (uint8_t)type, .length = (uint32_t)writer->used},
                        .payload = writer->start};
}

static void check_bounds(const cv_contact *contact, const cv_record *record)
{
    assert_in_range(contact->address_count, 0, CV_CONTACT_ADDRESSES);
    assert_in_range(record->count, 0, CV_CONTACTS);
    for (int i = 0; i < record->count; i++)
        assert_in_range(record->contacts[i].address_count, 0, CV_CONTACT_ADDRESSES);
}

static void garbled_frames_are_refused_or_within_bounds(void **state)
{
    rng random = {.seed = 1};
    cv_settings settings;
    cv_settings_init(&settings);
    const cv_engine engine = {.settings = &settings};
    int pleas = 0, tells = 0;
    (void)state;
    for (int i = 0; i < TRIES; i++) {
        uint8_t payload[512];
        cv_plea plea;
        cv_tell tell;
        cv_error why;
        cv_writer writer = cv_writer_of(payload, sizeof payload);
        cv_put_u16(&writer, CV_PROTOCOL);
        cv_put_text(&writer, settings.job);
        cv_arrival arrival = make_noise(&random, CV_FRAME_ASK, &writer);
        if (cv_plea_read(&engine, &arrival, &plea, &why) == COVEY_OK) {
            check_bounds(&plea.caller, &plea.record);
            pleas++;
        }
        writer.used = 0;
        arrival = make_noise(&random, CV_FRAME_TELL, &writer);
        if (cv_tell_read(&arrival, &tell)) {
            check_bounds(&tell.holder, &tell.record);
            tells++;
        }
    }
    assert_in_range(pleas, 1, TRIES / 2);
    assert_in_range(tells, 1, TRIES / 2);
}

static void another_version_is_named(void **state)
{
    const uint8_t payload[] = {CV_PROTOCOL + 1, 0};
    cv_arrival arrival = {.frame = {.type = CV_FRAME_ASK, .length = 2}, .payload = payload};
    cv_plea plea;
    cv_error why;
    (void)state;
    assert_int_equal(cv_plea_read(&(cv_engine){0}, &arrival, &plea, &why), COVEY_ERR_CONFIG);
    assert_contains(why.text, "another version of Covey");
}

static void null_arguments_are_harmless(void **state)
{
    (void)state;
    assert_int_equal(covey_seed_open(NULL, NULL), COVEY_ERR_ARGUMENT);
    assert_int_equal(covey_seed_port(NULL), -1);
    covey_seed_close(NULL);
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(garbled_frames_are_refused_or_within_bounds),
        cmocka_unit_test(another_version_is_named),
        cmocka_unit_test(null_arguments_are_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
