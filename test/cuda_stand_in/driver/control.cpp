#include "test/cuda_stand_in/driver/control.hpp"

#include "test/cuda_stand_in/driver/address_space.hpp"
#include "test/cuda_stand_in/driver/handles.hpp"

namespace streampool::stand_in {
namespace {

thread_local Interceptor threads_interceptor = nullptr;

void set_interceptor(Interceptor interceptor) { threads_interceptor = interceptor; }

void lose_context(CUcontext handle, CUresult error) {
  Context& context = find_context(handle);
  require(error != CUDA_SUCCESS);
  context.fault = error;
  context.is_lost = true;
}

void count_objects(Objects* objects) {
  out(objects) = {.streams = live_handles<CUstream>,
                  .events = live_handles<CUevent>,
                  .pages = live_handles<CUmemGenericAllocationHandle>,
                  .reservations = reservations().size(),
                  .regions = regions().size(),
                  .user_objects = live_handles<CUuserObject>};
}

const Exports exports{
    make_export<Intercept, set_interceptor, Needs::kNothing>(kIntercept, kControlVersion),
    make_export<LoseContext, lose_context, Needs::kNothing>(kLoseContext, kControlVersion),
    make_export<CountObjects, count_objects, Needs::kNothing>(kCountObjects, kControlVersion),
};

}  // namespace

CUresult intercept(const char* call) {
  return threads_interceptor != nullptr ? threads_interceptor(call) : CUDA_SUCCESS;
}

}  // namespace streampool::stand_in
