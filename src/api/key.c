/* The public calls on keys, certificates and their files. */
#include "api/last_error.h"
#include "api/options.h"
#include "base/parse.h"
#include "link/tls/authority.h"
#include "link/tls/key_file.h"
#include "link/tls/key_text.h"

static covey_status hand_over(const char *call, const char *text, char *out, size_t capacity)
{
    size_t needed = strlen(text) + 1;
    if (capacity < needed)
        return cv_bad_argument("%s: capacity is %zu, but %zu bytes are needed", call, capacity,
                               needed);
    memcpy(out, text, needed);
    return COVEY_OK;
}

static covey_status locate(const covey_options *options, cv_key_file *file)
{
    covey_options resolved;
    covey_status status = cv_options_resolve(options, &resolved, cv_last_error());
    if (status == COVEY_OK)
        status = cv_key_file_locate(&resolved.settings, file, cv_last_error());
    cv_wipe(&resolved, sizeof resolved);
    return status;
}

/* Leaves the key's text in `settings->key`, whatever its source. */
static covey_status fetch_text(cv_settings *settings)
{
    if (cv_settings_has(settings, CV_SETTING_KEY))
        return COVEY_OK;
    cv_key_file file;
    CV_TRY(cv_key_file_locate(settings, &file, cv_last_error()));
    return cv_key_file_read(&file, settings->key, cv_last_error());
}

covey_status covey_key_generate(char *text, size_t capacity)
{
    if (!text)
        return cv_bad_argument("covey_key_generate: text is NULL");
    char fresh[CV_KEY_GENERATED_LENGTH + 1];
    CV_TRY(cv_key_generate(fresh, cv_last_error()));
    covey_status status = hand_over("covey_key_generate", fresh, text, capacity);
    cv_wipe(fresh, sizeof fresh);
    return status;
}

covey_status covey_key_read(const covey_options *options, char *text, size_t capacity)
{
    if (!text)
        return cv_bad_argument("covey_key_read: text is NULL");
    covey_options resolved;
    covey_status status = cv_options_resolve(options, &resolved, cv_last_error());
    if (status == COVEY_OK)
        status = fetch_text(&resolved.settings);
    if (status == COVEY_OK)
        status = hand_over("covey_key_read", resolved.settings.key, text, capacity);
    cv_wipe(&resolved, sizeof resolved);
    return status;
}

covey_status covey_key_path(const covey_options *options, char *path, size_t capacity)
{
    if (!path)
        return cv_bad_argument("covey_key_path: path is NULL");
    cv_key_file file;
    CV_TRY(locate(options, &file));
    return hand_over("covey_key_path", file.path, path, capacity);
}

covey_status covey_key_write(const covey_options *options, const char *text, int replace)
{
    if (!text)
        return cv_bad_argument("covey_key_write: text is NULL");
    cv_error *error = cv_last_error();
    cv_key_file file;
    CV_TRY(locate(options, &file));

    char checked[COVEY_KEY_CAPACITY];
    if (cv_parse_key(cv_span_trim(cv_span_of(text)), checked, error) != COVEY_OK)
        return cv_fail(error, COVEY_ERR_CONFIG, "cannot store this key: %s", error->text);
    covey_status status = cv_key_file_write(&file, checked, replace != 0, error);
    cv_wipe(checked, sizeof checked);
    return status;
}

covey_status covey_ca_create(const char *path, const char *name, int days, int replace)
{
    if (!path || !path[0] || !name)
        return cv_bad_argument("covey_ca_create: %s", name ? "path is empty" : "name is NULL");
    cv_certificate_order order = {path, &name, 1, days, replace != 0};
    return cv_authority_create(&order, cv_last_error());
}

covey_status covey_ca_issue(const char *ca_path, const char *path, const char *const *names,
                            size_t name_count, int days, int replace)
{
    if (!ca_path || !path || !path[0] || !names)
        return cv_bad_argument("covey_ca_issue: %s", names ? "a path is empty" : "names is NULL");
    cv_certificate_order order = {path, names, name_count, days, replace != 0};
    return cv_authority_issue(ca_path, &order, cv_last_error());
}

covey_status covey_certificate_get(const char *path, const char *fact, char *text, size_t capacity)
{
    if (!path || !fact || !text)
        return cv_bad_argument("covey_certificate_get: path, fact or text is NULL");
    _Static_assert(CV_AUTHORITY_FACT_BYTES <= COVEY_FACT_CAPACITY, "any fact must fit");
    char found[CV_AUTHORITY_FACT_BYTES];
    CV_TRY(cv_authority_describe(path, fact, found, cv_last_error()));
    return hand_over("covey_certificate_get", found, text, capacity);
}
