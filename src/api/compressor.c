/* The public functions that make compressors. */
#include <stdlib.h>

#include "api/last_error.h"
#include "compress/compress.h"

static covey_status clear(const char *call, covey_compressor **compressor)
{
    if (!compressor)
        return cv_bad_argument("%s: compressor is NULL", call);
    *compressor = NULL;
    return COVEY_OK;
}

static covey_status report(const char *call, covey_status status)
{
    cv_error *error = cv_last_error();
    return status == COVEY_OK ? status : cv_fail(error, status, "%s: %s", call, error->text);
}

covey_status covey_compressor_top_k(double fraction, covey_compressor **compressor)
{
    CV_TRY(clear(__func__, compressor));
    return report(__func__, cv_compressor_top_k(fraction, compressor, cv_last_error()));
}

covey_status covey_compressor_random_k(double fraction, uint64_t seed,
                                       covey_compressor **compressor)
{
    CV_TRY(clear(__func__, compressor));
    return report(__func__, cv_compressor_random_k(fraction, seed, compressor, cv_last_error()));
}

covey_status covey_compressor_narrow(covey_dtype wire, covey_compressor **compressor)
{
    CV_TRY(clear(__func__, compressor));
    return report(__func__, cv_compressor_narrow(wire, compressor, cv_last_error()));
}

covey_status covey_compressor_custom(const covey_codec *codec, covey_compressor **compressor)
{
    CV_TRY(clear(__func__, compressor));
    return report(__func__, cv_compressor_custom(codec, compressor, cv_last_error()));
}

void covey_compressor_destroy(covey_compressor *compressor)
{
    free(compressor);
}
