/* Loading and storing keys. Each test works in a folder of its own, which is also its home. */
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "link/tls/key.h"
#include "support/test.h"

#define KEY "correct horse battery staple"
#define OTHER_KEY "0123456789abcdef"
#define PER_USER ".config/covey/key"

/* HKDF-SHA-256 of KEY with the salt "covey" and the info "pre-shared key", from Python's hmac. If
 * this has to change, hosts with the same key file and different releases can no longer meet. */
static const uint8_t known_secret[CV_KEY_BYTES] = {
    0x10, 0x22, 0xa4, 0x0e, 0x83, 0xf1, 0x36, 0x36, 0x03, 0x89, 0x5f, 0x0f, 0x7c, 0xa0, 0x3a, 0x26,
    0x58, 0x4d, 0x3d, 0xb2, 0x69, 0x21, 0xf3, 0xa2, 0x36, 0x5e, 0xe2, 0x08, 0xfe, 0xf1, 0x41, 0x51};

static char home[1024];
static cv_key key;
static cv_error error;

static int enter_new_home(void **state)
{
    (void)state;
    const char *scratch = getenv("TMPDIR");
    snprintf(home, sizeof home, "%s/covey-key-XXXXXX", scratch && *scratch ? scratch : "/tmp");
    return !mkdtemp(home) || chdir(home) || setenv("HOME", home, 1) || unsetenv("XDG_CONFIG_HOME");
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk)
{
    (void)facts, (void)type, (void)walk;
    return remove(path);
}

static int remove_home(void **state)
{
    (void)state;
    return chdir("/") || nftw(home, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *path, const char *bytes, size_t length)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, length, file), length);
    assert_int_equal(fclose(file), 0);
}

#define write_literal(path, literal) write_file(path, literal, sizeof(literal) - 1)

static unsigned mode_of(const char *path)
{
    struct stat facts;
    assert_int_equal(stat(path, &facts), 0);
    return facts.st_mode & 0777;
}

static covey_status load(const char *name, const char *value)
{
    cv_settings settings;
    cv_settings_init(&settings);
    assert_int_equal(cv_settings_set(&settings, name, value, &error), COVEY_OK);
    key = (cv_key){0};
    return cv_key_load(&settings, &key, &error);
}

static void assert_holds_known_key(const char *path)
{
    assert_int_equal(load("key_file", path), COVEY_OK);
    assert_memory_equal(key.secret, known_secret, CV_KEY_BYTES);
}

static void assert_refused(const char *path, const char *cause)
{
    assert_int_equal(load("key_file", path), COVEY_ERR_CONFIG);
    assert_contains(error.text, path ? path : PER_USER);
    assert_contains(error.text, cause);
    assert_null(strstr(error.text, "horse"));
}

static void the_secret_never_changes(void **state)
{
    (void)state;
    assert_int_equal(load("key", KEY), COVEY_OK);
    assert_memory_equal(key.secret, known_secret, CV_KEY_BYTES);
    assert_string_equal(key.origin, "set in the options");
    assert_int_equal(load("key", KEY "."), COVEY_OK);
    assert_memory_not_equal(key.secret, known_secret, CV_KEY_BYTES);
    assert_int_not_equal(access(".config", F_OK), 0);
}

static void editors_and_modes_do_not_change_a_named_file(void **state)
{
    (void)state;
    const char *forms[] = {KEY, KEY "\n", "\xef\xbb\xbf" KEY "\r\n", "\n\t " KEY " \r\n\r\n"};
    for (size_t i = 0; i < CV_COUNT_OF(forms); i++) {
        write_file("named", forms[i], strlen(forms[i]));
        assert_int_equal(chmod("named", 0666), 0);
        assert_holds_known_key("named");
    }
    assert_string_equal(key.origin, "read from named");

    char long_name[201] = "";
    memset(long_name, 'x', 199);
    long_name[199] = 'z';
    assert_int_equal(symlink("named", long_name), 0);
    assert_holds_known_key(long_name);
    assert_contains(key.origin, "from ...x");
    assert_contains(key.origin, "xz");
}

static void bad_files_are_refused_with_the_cause(void **state)
{
    (void)state;
    write_literal("empty", "");
    assert_refused("empty", "too short");
    write_literal("brief", "horse\n");
    assert_refused("brief", "too short");
    write_literal("two", KEY "\n" KEY "\n");
    assert_refused("two", "several lines");
    write_literal("zero", KEY "\0more");
    assert_refused("zero", "binary");
    write_literal("wide", "\xff\xfek\0e\0y\0\r\0\n\0");
    assert_refused("wide", "UTF-16");
    assert_int_equal(truncate("empty", 1 << 20), 0);
    assert_refused("empty", "too long");

    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_refused("fifo", "a pipe");
    assert_refused(home, "a directory");
    assert_refused("missing", "No such file");
    assert_int_not_equal(access("missing", F_OK), 0);
}

static void the_per_user_file_is_made_once_and_must_stay_private(void **state)
{
    (void)state;
    assert_int_equal(load("key", NULL), COVEY_OK);
    cv_key first = key;
    assert_int_equal(mode_of(".config"), 0700);
    assert_int_equal(mode_of(".config/covey"), 0700);
    assert_int_equal(mode_of(PER_USER), 0600);
    assert_int_equal(load("key", NULL), COVEY_OK);
    assert_memory_equal(key.secret, first.secret, CV_KEY_BYTES);

    assert_int_equal(chmod(PER_USER, 0640), 0);
    assert_refused(NULL, "chmod 600");

    assert_int_equal(unlink(PER_USER), 0);
    assert_int_equal(load("key", NULL), COVEY_OK);
    assert_memory_not_equal(key.secret, first.secret, CV_KEY_BYTES);
}

static void another_users_file_is_refused(void **state)
{
    (void)state;
    assert_int_equal(load("key", NULL), COVEY_OK);
    if (chown(PER_USER, geteuid() + 1, (gid_t)-1) != 0)
        skip(); /* only root can give a file away */
    assert_refused(NULL, "belongs to another user");
}

static void a_home_that_cannot_hold_the_file_names_the_way_out(void **state)
{
    (void)state;
    write_literal(".config", "");
    assert_refused(NULL, "set COVEY_KEY");
}

enum {
    RACERS = 16
};

typedef struct racer {
    pthread_t thread;
    covey_status status;
    char text[COVEY_KEY_CAPACITY];
} racer;

static pthread_rwlock_t starting_gate = PTHREAD_RWLOCK_INITIALIZER;

static void *race(void *argument)
{
    racer *self = argument;
    pthread_rwlock_rdlock(&starting_gate);
    pthread_rwlock_unlock(&starting_gate);
    self->status = covey_key_read(NULL, self->text, sizeof self->text);
    return NULL;
}

static void ranks_that_start_at_once_get_one_key(void **state)
{
    (void)state;
    for (int round = 0; round < 10; round++) {
        racer racers[RACERS];
        pthread_rwlock_wrlock(&starting_gate);
        for (int i = 0; i < RACERS; i++)
            assert_int_equal(pthread_create(&racers[i].thread, NULL, race, &racers[i]), 0);
        pthread_rwlock_unlock(&starting_gate);
        for (int i = 0; i < RACERS; i++)
            pthread_join(racers[i].thread, NULL);
        for (int i = 0; i < RACERS; i++) {
            assert_int_equal(racers[i].status, COVEY_OK);
            assert_string_equal(racers[i].text, racers[0].text);
        }
        assert_int_equal(unlink(PER_USER), 0);
        assert_int_equal(rmdir(".config/covey"), 0); /* so no draft was left */
    }
}

static void writing_replaces_only_when_told_to(void **state)
{
    (void)state;
    assert_int_equal(covey_key_write(NULL, "horse", 1), COVEY_ERR_CONFIG);
    assert_int_equal(covey_key_write(NULL, " " KEY "\r\n", 0), COVEY_OK);
    assert_int_equal(covey_key_write(NULL, KEY, 0), COVEY_OK);
    assert_int_equal(covey_key_write(NULL, OTHER_KEY, 0), COVEY_ERR_CONFIG);
    assert_contains(covey_last_error(), "another key");
    assert_holds_known_key(NULL);

    char text[COVEY_KEY_CAPACITY];
    assert_int_equal(chmod(PER_USER, 0644), 0);
    assert_int_equal(covey_key_write(NULL, OTHER_KEY, 1), COVEY_OK);
    assert_int_equal(covey_key_read(NULL, text, sizeof text), COVEY_OK);
    assert_string_equal(text, OTHER_KEY);
}

static void writing_follows_links_and_spares_what_is_no_file(void **state)
{
    (void)state;
    covey_options *options;
    assert_int_equal(covey_options_create(&options), COVEY_OK);
    write_literal("target", OTHER_KEY);
    assert_int_equal(symlink("target", "link"), 0);
    assert_int_equal(covey_options_set(options, "key_file", "link"), COVEY_OK);
    assert_int_equal(covey_key_write(options, KEY, 1), COVEY_OK);
    assert_holds_known_key("target");
    assert_int_equal(mode_of("target"), 0600);

    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_int_equal(covey_options_set(options, "key_file", "fifo"), COVEY_OK);
    assert_int_equal(covey_key_write(options, KEY, 1), COVEY_ERR_CONFIG);
    assert_refused("fifo", "a pipe");
    covey_options_destroy(options);
}

static void public_calls_check_their_buffers(void **state)
{
    (void)state;
    char text[COVEY_KEY_CAPACITY];
    assert_int_equal(covey_key_generate(text, 64), COVEY_ERR_ARGUMENT);
    assert_int_equal(covey_key_generate(text, 65), COVEY_OK);
    assert_int_equal(strspn(text, "0123456789abcdef"), 64);
    assert_int_equal(covey_key_read(NULL, text, 64), COVEY_ERR_ARGUMENT);
    assert_int_equal(covey_key_path(NULL, text, 0), COVEY_ERR_ARGUMENT);
    assert_int_equal(covey_key_generate(NULL, 99), COVEY_ERR_ARGUMENT);
    assert_int_equal(covey_key_read(NULL, NULL, 99), COVEY_ERR_ARGUMENT);
    assert_int_equal(covey_key_path(NULL, NULL, 99), COVEY_ERR_ARGUMENT);
    assert_int_equal(covey_key_write(NULL, NULL, 0), COVEY_ERR_ARGUMENT);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_new_home, remove_home)

int main(void)
{
    for (size_t i = 0; i < CV_SETTINGS; i++)
        unsetenv(covey_setting_at(i)->variable);
    const struct CMUnitTest tests[] = {
        TEST(the_secret_never_changes),
        TEST(editors_and_modes_do_not_change_a_named_file),
        TEST(bad_files_are_refused_with_the_cause),
        TEST(the_per_user_file_is_made_once_and_must_stay_private),
        TEST(another_users_file_is_refused),
        TEST(a_home_that_cannot_hold_the_file_names_the_way_out),
        TEST(ranks_that_start_at_once_get_one_key),
        TEST(writing_replaces_only_when_told_to),
        TEST(writing_follows_links_and_spares_what_is_no_file),
        TEST(public_calls_check_their_buffers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
