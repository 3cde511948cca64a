#include "engine/frame.h"

#include "base/settings.h"

void cv_frame_encode(const cv_frame *frame, uint8_t header[CV_FRAME_HEADER])
{
    cv_writer writer = cv_writer_of(header, CV_FRAME_HEADER);
    cv_put_u8(&writer, frame->type);
    cv_put_u8(&writer, frame->flags);
    cv_put_u8(&writer, frame->lane);
    cv_put_u8(&writer, frame->hops);
    cv_put_u32(&writer, frame->length);
    cv_put_u32(&writer, frame->source.index);
    cv_put_u32(&writer, frame->source.incarnation);
    cv_put_u32(&writer, frame->destination.index);
    cv_put_u32(&writer, frame->destination.incarnation);
    cv_put_u64(&writer, frame->serial);
    cv_put_u64(&writer, frame->ack);
    cv_put_u64(&writer, frame->group);
    cv_put_u32(&writer, frame->epoch);
    cv_put_u32(&writer, 0);
    cv_put_u64(&writer, frame->tag);
    cv_put_u64(&writer, frame->offset);
    cv_signature_put(&writer, &frame->signature);
}

void cv_frame_decode(const uint8_t header[CV_FRAME_HEADER], cv_frame *frame)
{
    cv_reader reader = cv_reader_of(header, CV_FRAME_HEADER);
    frame->type = cv_get_u8(&reader);
    frame->flags = cv_get_u8(&reader);
    frame->lane = cv_get_u8(&reader);
    frame->hops = cv_get_u8(&reader);
    frame->length = cv_get_u32(&reader);
    frame->source.index = cv_get_u32(&reader);
    frame->source.incarnation = cv_get_u32(&reader);
    frame->destination.index = cv_get_u32(&reader);
    frame->destination.incarnation = cv_get_u32(&reader);
    frame->serial = cv_get_u64(&reader);
    frame->ack = cv_get_u64(&reader);
    frame->group = cv_get_u64(&reader);
    frame->epoch = cv_get_u32(&reader);
    cv_get_u32(&reader); /* reserved */
    frame->tag = cv_get_u64(&reader);
    frame->offset = cv_get_u64(&reader);
    cv_signature_get(&reader, &frame->signature);
}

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
