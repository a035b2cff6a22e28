/* Streams and events: where queued work is at last done. */
#include "api.h"
#include "cards.h"

struct CUevent_st {
    CUctx_st *card;
    CUstream stream = nullptr;
    size_t position = 0;
};

void CUstream_st::run_until(size_t position)
{
    for (; completed < position; completed++) {
        pending.front()();
        pending.pop_front();
    }
}

namespace stand_in
{
CUstream stream_on(Card &card, CUstream stream)
{
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
        return &card.streams.front();
    if (stream->card == &card)
        return stream;
    refuse(CUDA_ERROR_INVALID_HANDLE, "the stream belongs to another card");
    return nullptr;
}

void finish_work(Card &card)
{
    for (CUstream_st &stream : card.streams)
        stream.run_until(stream.end());
}

CUresult api::CtxSynchronize()
{
    ON_CURRENT_CARD;
    finish_work(card);
    return CUDA_SUCCESS;
}

CUresult api::StreamCreate(CUstream *stream, unsigned)
{
    ON_CURRENT_CARD;
    *stream = &card.streams.emplace_back(CUstream_st{&card, {}});
    return CUDA_SUCCESS;
}

CUresult api::StreamSynchronize(CUstream stream)
{
    ON_CURRENT_CARD;
    if (!(stream = stream_on(card, stream)))
        return CUDA_ERROR_INVALID_HANDLE;
    stream->run_until(stream->end());
    return CUDA_SUCCESS;
}

CUresult api::EventCreate(CUevent *event, unsigned)
{
    ON_CURRENT_CARD;
    *event = new CUevent_st{&card};
    return CUDA_SUCCESS;
}

CUresult api::EventRecord(CUevent event, CUstream stream)
{
    ON_CURRENT_CARD;
    if (!event || event->card != &card || !(stream = stream_on(card, stream)))
        return refuse(CUDA_ERROR_INVALID_HANDLE, "cuEventRecord needs this card's handles");
    *event = {&card, stream, stream->end()};
    return CUDA_SUCCESS;
}

CUresult api::EventSynchronize(CUevent event)
{
    if (!event)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "cuEventSynchronize of no event");
    const std::lock_guard lock(event->card->mutex);
    if (event->stream)
        event->stream->run_until(event->position);
    return CUDA_SUCCESS;
}
} // namespace stand_in
