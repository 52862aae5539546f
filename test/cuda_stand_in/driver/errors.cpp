#include <algorithm>
#include <array>

#include "test/cuda_stand_in/driver/driver.hpp"

namespace streampool::stand_in {
namespace {

struct Error {
  CUresult result;
  const char* name;
  const char* text;
};

#define STAND_IN_ERROR(name, text) \
  Error { CUDA_ERROR_##name, "CUDA_ERROR_" #name, text }

constexpr std::array kErrors{
    Error{CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    STAND_IN_ERROR(INVALID_VALUE, "invalid argument"),
    STAND_IN_ERROR(OUT_OF_MEMORY, "out of memory"),
    STAND_IN_ERROR(NOT_INITIALIZED, "cuInit has not been called"),
    STAND_IN_ERROR(DEINITIALIZED, "the driver has shut down"),
    STAND_IN_ERROR(NO_DEVICE, "no device"),
    STAND_IN_ERROR(INVALID_DEVICE, "no such device"),
    STAND_IN_ERROR(INVALID_IMAGE, "not a module"),
    STAND_IN_ERROR(INVALID_CONTEXT, "no context, or the wrong one"),
    STAND_IN_ERROR(PEER_ACCESS_UNSUPPORTED, "the devices are not peers"),
    STAND_IN_ERROR(OPERATING_SYSTEM, "a system call failed"),
    STAND_IN_ERROR(INVALID_HANDLE, "no such handle, or one of another context"),
    STAND_IN_ERROR(ILLEGAL_STATE, "not in a state for this call"),
    STAND_IN_ERROR(NOT_FOUND, "not found"),
    STAND_IN_ERROR(NOT_READY, "work is pending"),
    STAND_IN_ERROR(ILLEGAL_ADDRESS, "work touched memory out of its reach"),
    STAND_IN_ERROR(PEER_ACCESS_ALREADY_ENABLED, "peer access is on already"),
    STAND_IN_ERROR(PEER_ACCESS_NOT_ENABLED, "peer access is off"),
    STAND_IN_ERROR(CONTEXT_IS_DESTROYED, "the context is destroyed"),
    STAND_IN_ERROR(TOO_MANY_PEERS, "too many peers"),
    STAND_IN_ERROR(HOST_MEMORY_ALREADY_REGISTERED, "some of the range is registered already"),
    STAND_IN_ERROR(HOST_MEMORY_NOT_REGISTERED, "no registered range starts here"),
    STAND_IN_ERROR(LAUNCH_FAILED, "a kernel raised an exception"),
    STAND_IN_ERROR(NOT_PERMITTED, "not permitted"),
    STAND_IN_ERROR(NOT_SUPPORTED, "not supported"),
    STAND_IN_ERROR(STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture"),
    STAND_IN_ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier call voided the capture"),
    STAND_IN_ERROR(STREAM_CAPTURE_MERGE, "two captures would merge"),
    STAND_IN_ERROR(STREAM_CAPTURE_UNMATCHED, "another stream began the capture"),
    STAND_IN_ERROR(STREAM_CAPTURE_UNJOINED, "a forked stream was not joined"),
    STAND_IN_ERROR(STREAM_CAPTURE_ISOLATION, "a capture would depend on work outside it"),
    STAND_IN_ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    STAND_IN_ERROR(CAPTURED_EVENT, "the event was recorded in a capture"),
    STAND_IN_ERROR(STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture"),
    STAND_IN_ERROR(LOSSY_QUERY, "the answer would leave out edge data"),
    STAND_IN_ERROR(UNKNOWN, "unknown error"),
};

#undef STAND_IN_ERROR

template <const char* Error::*Field>
void describe(CUresult result, const char** words) {
  out(words) = nullptr;
  const auto* const error = std::ranges::find(kErrors, result, &Error::result);
  require(error != kErrors.end());
  *words = error->*Field;
}

const Exports exports{
    STAND_IN_EXPORT_WITHOUT_INIT(cuGetErrorName, 6000, describe<&Error::name>),
    STAND_IN_EXPORT_WITHOUT_INIT(cuGetErrorString, 6000, describe<&Error::text>),
};

}  // namespace
}  // namespace streampool::stand_in
