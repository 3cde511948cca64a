#include "engine/frame.h"

#include "base/settings.h"

void cv_error_put(cv_writer *writer, const cv_error *error)
{
    cv_put_u8(writer, (uint8_t)error->status);
    cv_put_u32(writer, (uint32_t)error->rank);
    cv_put_text(writer, error->text);
}

void cv_error_get(cv_reader *reader, cv_error *error)
{
    uint8_t status = cv_get_u8(reader);
    uint32_t rank = cv_get_u32(reader);
    cv_get_text(reader, error->text, sizeof error->text);
    if (status == COVEY_OK || status > COVEY_ERR_REMOTE)
        reader->failed = true;
    error->status = reader->failed ? COVEY_ERR_SYSTEM : (covey_status)status;
    error->rank = rank < CV_MAX_RANKS ? (int)rank : COVEY_NO_PEER;
}
