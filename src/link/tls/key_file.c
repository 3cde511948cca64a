#include "link/tls/key_file.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/parse.h"
#include "link/tls/key_text.h"
#include "link/tls/secret_file.h"

/* Room for the longest key, and for far more white space than an editor adds. */
#define FILE_CAPACITY 8192

/* Cut short, so that the cause after it fits into the error. */
#define THE_FILE "the key file %.256s"

#define refuse(error, ...) cv_fail(error, COVEY_ERR_CONFIG, __VA_ARGS__)

/* A path that does not work is a wrong setting; a full or broken disk is not. */
static covey_status fail_to(const char *verb, const cv_key_file *file, int code, cv_error *error)
{
    covey_status status = cv_fail_errno(error, code, "cannot %s " THE_FILE, verb, file->path);
    return status == COVEY_ERR_SYSTEM && code != EIO ? refuse(error, "%s", error->text) : status;
}

/* ---- Where it lies --------------------------------------------------------------------------- */

/* The XDG specification has a relative path ignored; it would differ between working folders. */
static const char *absolute_variable(const char *name)
{
    const char *path = getenv(name);
    return path && path[0] == '/' ? path : NULL;
}

static covey_status locate_under(const char *folder, const char *rest, cv_key_file *file,
                                 cv_error *error)
{
    if (snprintf(file->path, sizeof file->path, "%s/%s", folder, rest) >= (int)sizeof file->path)
        return refuse(error, "the per-user key file's path is too long; set COVEY_KEY_FILE");
    return COVEY_OK;
}

covey_status cv_key_file_locate(const cv_settings *settings, cv_key_file *file, cv_error *error)
{
    file->per_user = !cv_settings_has(settings, CV_SETTING_KEY_FILE);
    if (!file->per_user) {
        memcpy(file->path, settings->key_file, sizeof file->path);
        return COVEY_OK;
    }

    const char *config = absolute_variable("XDG_CONFIG_HOME");
    if (config)
        return locate_under(config, "covey/key", file, error);

    const char *home = absolute_variable("HOME");
    struct passwd entry, *user = NULL;
    char strings[4096];
    if (!home && getpwuid_r(geteuid(), &entry, strings, sizeof strings, &user) == 0 && user)
        home = user->pw_dir;
    if (!home || home[0] != '/')
        return refuse(error, "there is no home folder for the per-user key file; set COVEY_KEY, "
                             "COVEY_KEY_FILE or XDG_CONFIG_HOME");
    return locate_under(home, ".config/covey/key", file, error);
}

/* ---- Reading --------------------------------------------------------------------------------- */

static covey_status check_kind(const cv_key_file *file, const struct stat *facts, cv_error *error)
{
    if (S_ISREG(facts->st_mode))
        return COVEY_OK;
    return refuse(error, THE_FILE " is %s, not a regular file", file->path,
                  S_ISDIR(facts->st_mode) ? "a directory" : "a pipe, socket or device");
}

static covey_status check_facts(const cv_key_file *file, const struct stat *facts, cv_error *error)
{
    CV_TRY(check_kind(file, facts, error));
    if (!file->per_user) /* such as a container's mounted secret, whose mode is not the user's */
        return COVEY_OK;
    if (facts->st_uid != geteuid())
        return refuse(error,
                      THE_FILE " belongs to another user (uid %u); `chown` it, remove it, or name "
                               "it in COVEY_KEY_FILE to use it as it is",
                      file->path, (unsigned)facts->st_uid);
    if (facts->st_mode & (S_IRWXG | S_IRWXO))
        return refuse(error, THE_FILE " is open to other users (mode %04o); run `chmod 600` on it",
                      file->path, (unsigned)facts->st_mode & 0777);
    return COVEY_OK;
}

static covey_status read_content(const cv_key_file *file, int descriptor,
                                 char content[FILE_CAPACITY], char *text, cv_error *error)
{
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return fail_to("read", file, errno, error);
    CV_TRY(check_facts(file, &facts, error));

    size_t length;
    int code = cv_secret_file_read(descriptor, content, FILE_CAPACITY, &length);
    if (code == EFBIG)
        return refuse(error, THE_FILE " is too long: a key has at most %d bytes", file->path,
                      CV_KEY_MAX_LENGTH);
    if (code != 0)
        return fail_to("read", file, code, error);
    if (cv_parse_key(cv_span_trim((cv_span){content, length}), text, error) != COVEY_OK)
        return refuse(error, "bad key in " THE_FILE ": %s", file->path, error->text);
    return COVEY_OK;
}

static covey_status read_key(const cv_key_file *file, char *text, cv_error *error)
{
    int descriptor = cv_secret_file_open(file->path);
    if (descriptor < 0) {
        int code = errno;
        struct stat facts;
        if (stat(file->path, &facts) == 0) /* these name the cause better than errno does */
            CV_TRY(check_facts(file, &facts, error));
        return fail_to("read", file, code, error);
    }

    char content[FILE_CAPACITY];
    covey_status status = read_content(file, descriptor, content, text, error);
    cv_wipe(content, sizeof content);
    close(descriptor);
    return status;
}

/* ---- Writing --------------------------------------------------------------------------------- */

static bool is_missing(const cv_key_file *file)
{
    struct stat facts;
    return stat(file->path, &facts) != 0;
}

static covey_status create_with_random_key(const cv_key_file *file, cv_error *error)
{
    char text[CV_KEY_GENERATED_LENGTH + 1];
    CV_TRY(cv_key_generate(text, error));
    int code = cv_secret_file_write(file->path, text, false);
    cv_wipe(text, sizeof text);
    if (code == 0 || code == EEXIST)
        return COVEY_OK;
    covey_status status = fail_to("create", file, code, error);
    return cv_fail(error, status, "%s; set COVEY_KEY or COVEY_KEY_FILE instead", error->text);
}

covey_status cv_key_file_read(const cv_key_file *file, char text[COVEY_KEY_CAPACITY],
                              cv_error *error)
{
    if (file->per_user && is_missing(file))
        CV_TRY(create_with_random_key(file, error));
    return read_key(file, text, error);
}

static covey_status check_holds(const cv_key_file *file, const char *text, cv_error *error)
{
    char held[COVEY_KEY_CAPACITY] = "";
    covey_status status = read_key(file, held, error);
    if (status == COVEY_OK && strcmp(held, text) != 0)
        status = refuse(error, THE_FILE " already holds another key", file->path);
    cv_wipe(held, sizeof held);
    if (status == COVEY_OK)
        return COVEY_OK;
    return cv_fail(error, status, "%s; to replace it, use `covey key` with --force", error->text);
}

covey_status cv_key_file_write(const cv_key_file *file, const char *text, bool replace,
                               cv_error *error)
{
    struct stat facts;
    bool exists = stat(file->path, &facts) == 0;
    if (exists)
        CV_TRY(check_kind(file, &facts, error));

    if (replace || !exists) {
        int code = cv_secret_file_write(file->path, text, replace);
        if (code != 0 && code != EEXIST)
            return fail_to("write", file, code, error);
    }
    return replace ? COVEY_OK : check_holds(file, text, error);
}
