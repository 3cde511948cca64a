/* The input is a file, which is tried as a key, as a member's certificate and as a CA. */
#include "base/parse.h"
#include "fuzz/fuzz.h"
#include "link/tls/authority.h"
#include "link/tls/key.h"

static void load_as(const char *setting, const char *path)
{
    cv_settings settings;
    cv_key key;
    cv_error error;
    cv_settings_init(&settings);
    REQUIRE(cv_settings_set(&settings, setting, path, &error) == COVEY_OK);
    if (fuzz_succeeded(cv_key_load(&settings, &key, &error), &error))
        REQUIRE((key.certificate != NULL) == (strcmp(setting, "cert_file") == 0));
    cv_key_release(&key);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = fuzz_file(data, size);
    load_as("key_file", path);
    load_as("cert_file", path);

    static const char *const facts[] = {"kind", "names", "issuer", "ca", "expires"};
    cv_error error;
    for (size_t i = 0; i < CV_COUNT_OF(facts); i++) {
        char text[CV_AUTHORITY_FACT_BYTES];
        if (!fuzz_succeeded(cv_authority_describe(path, facts[i], text, &error), &error))
            break;
        REQUIRE(cv_span_printable(cv_span_of(text)));
    }

    /* A folder cannot be replaced, so this goes as far as the writing and leaves nothing. */
    cv_certificate_order order = {.path = ".", .names = facts, .name_count = 1, .days = 1};
    REQUIRE(!fuzz_succeeded(cv_authority_issue(path, &order, &error), &error));
    return 0;
}
