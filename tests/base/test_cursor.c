/* The byte cursor: its layout, and what happens at the end of the bytes. */
#include "base/cursor.h"
#include "support/test.h"

static const uint8_t layout[] = {1, 3, 2, 7, 6, 5, 4, 15, 14, 13, 12, 11, 10, 9, 8, 2, 0, 'h', 'i'};

static void write_fields(cv_writer *writer)
{
    cv_put_u8(writer, 1);
    cv_put_u16(writer, 0x0203);
    cv_put_u32(writer, 0x04050607);
    cv_put_u64(writer, 0x08090a0b0c0d0e0f);
    cv_put_text(writer, "hi");
}

static void writes_little_endian_and_never_past_the_end(void **state)
{
    (void)state;
    for (size_t capacity = 0; capacity <= sizeof layout; capacity++) {
        uint8_t bytes[sizeof layout + 1];
        memset(bytes, 0xee, sizeof bytes);
        cv_writer writer = cv_writer_of(bytes, capacity);
        write_fields(&writer);
        assert_int_equal(writer.failed, capacity < sizeof layout);
        assert_in_range(writer.used, writer.failed ? 0 : capacity, capacity);
        assert_memory_equal(bytes, layout, writer.used);
        assert_int_equal(bytes[writer.used], 0xee);
    }
}

static void reads_zeros_from_the_first_field_that_is_cut(void **state)
{
    (void)state;
    for (size_t length = 0; length <= sizeof layout; length++) {
        cv_reader reader = cv_reader_of(layout, length);
        char text[3];
        assert_int_equal(cv_get_u8(&reader), length >= 1 ? 1 : 0);
        assert_int_equal(cv_get_u16(&reader), length >= 3 ? 0x0203 : 0);
        assert_int_equal(cv_get_u32(&reader), length >= 7 ? 0x04050607 : 0);
        assert_int_equal(cv_get_u64(&reader), length >= 15 ? 0x08090a0b0c0d0e0f : 0);
        cv_get_text(&reader, text, sizeof text);
        assert_string_equal(text, length == sizeof layout ? "hi" : "");
        assert_int_equal(reader.failed, length < sizeof layout);
    }
}

static void text_must_fit_and_loses_control_characters(void **state)
{
    (void)state;
    const uint8_t bytes[] = {4, 0, 'a', 0x1b, 0, 0x7f};
    char text[5];
    cv_reader reader = cv_reader_of(bytes, sizeof bytes);
    cv_get_text(&reader, text, sizeof text);
    assert_false(reader.failed);
    assert_string_equal(text, "a???");

    reader = cv_reader_of(bytes, sizeof bytes);
    cv_get_text(&reader, text, sizeof text - 1);
    assert_true(reader.failed);
    assert_string_equal(text, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_little_endian_and_never_past_the_end),
        cmocka_unit_test(reads_zeros_from_the_first_field_that_is_cut),
        cmocka_unit_test(text_must_fit_and_loses_control_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
