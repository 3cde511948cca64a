/* Picks the key's source from the settings. */
#include "link/tls/key.h"

#include <stdio.h>
#include <string.h>

#include "link/tls/certificate.h"
#include "link/tls/key_file.h"
#include "link/tls/key_text.h"

/* Changing this would part every host from those that run an older release with the same key. */
#define TEXT_LABEL "pre-shared key"

static covey_status derive_from_text(const char *text, cv_key *key, cv_error *error)
{
    return cv_key_derive(text, strlen(text), TEXT_LABEL, key->secret, error);
}

/* Keeps the end of a long path, which says more than its start. */
static void name_file(cv_key *key, const char *path)
{
    const int room = (int)(sizeof key->origin - sizeof "read from ...");
    int excess = (int)strlen(path) - room;
    snprintf(key->origin, sizeof key->origin, "read from %s%.*s", excess > 0 ? "..." : "", room,
             excess > 0 ? path + excess : path);
}

bool cv_key_is_certificate(const cv_settings *settings)
{
    cv_origin origin = settings->origin[CV_SETTING_CERT_FILE];
    return origin != CV_FROM_DEFAULT && origin >= settings->origin[CV_SETTING_KEY] &&
           origin >= settings->origin[CV_SETTING_KEY_FILE];
}

covey_status cv_key_check_settings(const cv_settings *settings, cv_error *error)
{
    bool has_ca = cv_settings_has(settings, CV_SETTING_CA_FILE);
    if (!cv_settings_has(settings, CV_SETTING_CERT_FILE) &&
        (has_ca || cv_settings_has(settings, CV_SETTING_CERT_KEY_FILE)))
        return cv_fail(error, COVEY_ERR_CONFIG, "%s is set, but cert_file (COVEY_CERT_FILE) is not",
                       has_ca ? "ca_file" : "cert_key_file");
    return COVEY_OK;
}

void cv_key_release(cv_key *key)
{
    cv_certificate_free(key->certificate);
    cv_wipe(key, sizeof *key);
}

covey_status cv_key_load(const cv_settings *settings, cv_key *key, cv_error *error)
{
    key->certificate = NULL;
    CV_TRY(cv_key_check_settings(settings, error));
    if (cv_key_is_certificate(settings)) {
        name_file(key, settings->cert_file);
        return cv_certificate_load(settings, key, error);
    }
    if (cv_settings_has(settings, CV_SETTING_KEY)) {
        bool in_options = settings->origin[CV_SETTING_KEY] == CV_FROM_OPTIONS;
        snprintf(key->origin, sizeof key->origin, "%s",
                 in_options ? "set in the options" : "read from COVEY_KEY");
        return derive_from_text(settings->key, key, error);
    }

    cv_key_file file;
    char text[COVEY_KEY_CAPACITY];
    CV_TRY(cv_key_file_locate(settings, &file, error));
    CV_TRY(cv_key_file_read(&file, text, error));
    name_file(key, file.path);
    covey_status status = derive_from_text(text, key, error);
    cv_wipe(text, sizeof text);
    return status;
}
