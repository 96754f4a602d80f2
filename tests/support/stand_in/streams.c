// Streams, graph capture and events.
#include "stand_in.h"

struct CUevent_st {
  CUcontext context;
  double recorded_ms;  // 0 until it is recorded.
  bool timed, captured;
};

static CUstream streams;
static _Thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
static double clock_ms;  // Each record of an event is a millisecond after the last.

static bool is_default(CUstream stream) { return (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD; }

static CUresult check_alive(CUstream stream) {
  if (is_default(stream)) return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
  for (CUstream known = streams; known; known = known->next) {
    if (known == stream && !known->destroyed) return CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_HANDLE;
}

static CUcontext owner(CUstream stream) { return is_default(stream) ? current : stream->context; }

// Whether work of the current context may go to this stream.
CUresult check_stream(CUstream stream) {
  TRY(check_alive(stream));
  if (is_default(stream)) return CUDA_SUCCESS;
  if (stream->context != current) return CUDA_ERROR_INVALID_HANDLE;
  return stream->capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

bool capturing(CUstream stream) { return !is_default(stream) && stream->capture != CU_STREAM_CAPTURE_STATUS_NONE; }

void stream_fields(CUstream stream) {
  // The legacy stream has two handles, and the log gives it one.
  const uintptr_t handle = stream == CU_STREAM_LEGACY ? 0 : (uintptr_t)stream;
  field(",\"stream\":%zu,\"captured\":%s", (size_t)handle, capturing(stream) ? "true" : "false");
}

// A call that might wait ruins every capture in progress, unless its thread is in the relaxed mode.
CUresult check_capture_allows(void) {
  CUresult result = CUDA_SUCCESS;
  for (CUstream stream = streams; stream; stream = stream->next) {
    if (capturing(stream) && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
      stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
      result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
  }
  return result;
}

static CUstream new_stream(CUcontext context) {
  CUstream stream = malloc(sizeof *stream);
  *stream = (struct CUstream_st){.context = context, .next = streams};
  return streams = stream;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  if (flags > CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  *stream = new_stream(current);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  ENTER(NEEDS_INIT);
  if (is_default(stream)) return CUDA_ERROR_INVALID_HANDLE;
  TRY(check_alive(stream));
  stream->destroyed = true;
  begin("destroy", stream->context);
  stream_fields(stream);
  end();
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(NEEDS_INIT);
  TRY(check_alive(stream));
  if (capturing(stream)) {
    stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  begin("synchronize", owner(stream));
  stream_fields(stream);
  end();
  return owner(stream)->fault;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  ENTER(NEEDS_INIT);
  TRY(check_alive(stream));
  *status = is_default(stream) ? CU_STREAM_CAPTURE_STATUS_NONE : stream->capture;
  return CUDA_SUCCESS;
}

#undef cuStreamGetCaptureInfo
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                                   const CUgraphNode** nodes, size_t* count) {
  ENTER(NEEDS_INIT);
  TRY(check_alive(stream));
  if (graph || nodes || count) return CUDA_ERROR_NOT_SUPPORTED;
  *status = is_default(stream) ? CU_STREAM_CAPTURE_STATUS_NONE : stream->capture;
  if (capturing(stream)) *id = stream->capture_id;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  ENTER(NEEDS_INIT);
  TRY(check_alive(stream));
  *context = owner(stream);
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  const CUstreamCaptureMode previous = capture_mode;
  if (*mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  capture_mode = *mode;
  *mode = previous;
  return CUDA_SUCCESS;
}

static void log_event(const char* kind, CUevent event, CUstream stream) {
  begin(kind, owner(stream));
  stream_fields(stream);
  field(",\"event\":%zu", (size_t)event);
  end();
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  ENTER(NEEDS_INIT);
  TRY(check_alive(stream));
  if (!event || flags > CU_EVENT_WAIT_EXTERNAL) return CUDA_ERROR_INVALID_VALUE;
  // A capture may not depend on work outside it. Nor may the legacy stream be drawn into one.
  if (flags == CU_EVENT_WAIT_EXTERNAL && !capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  if (capturing(stream) && !event->captured && flags != CU_EVENT_WAIT_EXTERNAL) {
    stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
  }
  if (event->captured && is_default(stream)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  log_event("wait", event, stream);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  *event = malloc(sizeof **event);
  **event = (struct CUevent_st){.context = current, .timed = !(flags & CU_EVENT_DISABLE_TIMING)};
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(NEEDS_INIT);
  TRY(check_alive(stream));
  if (!event || event->context != owner(stream)) return CUDA_ERROR_INVALID_HANDLE;
  event->recorded_ms = ++clock_ms;
  event->captured = capturing(stream);
  log_event("record", event, stream);
  return CUDA_SUCCESS;
}

// In a capture, an external record becomes a node, and leaves the event usable outside the graph.
CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
  if (flags != CU_EVENT_RECORD_EXTERNAL || !capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  TRY(cuEventRecord(event, stream));
  event->captured = false;
  return CUDA_SUCCESS;
}

static CUresult outcome(CUevent event) {
  return !event ? CUDA_ERROR_INVALID_HANDLE : event->captured ? CUDA_ERROR_CAPTURED_EVENT : event->context->fault;
}

CUresult cuEventQuery(CUevent event) {
  ENTER(NEEDS_INIT);
  TRY(check_capture_allows());
  return outcome(event);
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER(NEEDS_INIT);
  TRY(check_capture_allows());
  return outcome(event);
}

// The header renames this to its second version, but drivers export both.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent stop) {
  ENTER(NEEDS_INIT);
  TRY(outcome(start));
  TRY(outcome(stop));
  if (!start->timed || !stop->timed || !start->recorded_ms || !stop->recorded_ms) return CUDA_ERROR_INVALID_HANDLE;
  *milliseconds = (float)(stop->recorded_ms - start->recorded_ms);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  ENTER(NEEDS_INIT);
  free(event);
  return event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult stand_in_stream(CUstream* stream, int device) {
  ENTER(NEEDS_NOTHING);
  if (!device_at(device)) return CUDA_ERROR_INVALID_DEVICE;
  *stream = new_stream(device_at(device));
  return CUDA_SUCCESS;
}

// A stream of a context that is on the device, and is not its primary one.
CUresult stand_in_foreign_stream(CUstream* stream, int device) {
  ENTER(NEEDS_NOTHING);
  if (!device_at(device)) return CUDA_ERROR_INVALID_DEVICE;
  *stream = new_stream(memcpy(malloc(sizeof(struct CUctx_st)), device_at(device), sizeof(struct CUctx_st)));
  return CUDA_SUCCESS;
}

CUresult stand_in_capture(CUstream stream, bool active) {
  ENTER(NEEDS_NOTHING);
  const bool ruined = stream->capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  stream->capture = active ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  static cuuint64_t captures;
  stream->capture_id = ++captures;
  return ruined ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}
