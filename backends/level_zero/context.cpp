#include "backends/level_zero/context.hpp"

#include <vector>

#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {
namespace {

ze_context_handle_t create(const Driver& driver) {
  const ze_context_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ze_context_handle_t handle = nullptr;
  ze().create_context(driver.handle(), &wanted, &handle);
  return handle;
}

}  // namespace

Context::Native::Native(const Driver* creator, ze_context_handle_t borrowed)
    : creator(creator), handle(creator != nullptr ? create(*creator) : borrowed) {}

Context::Native::~Native() {
  if (creator != nullptr && !health.has_abandoned_list()) ze().destroy_context.release(handle);
}

std::shared_ptr<Context> Context::find_or_make(const Driver* creator,
                                               ze_context_handle_t borrowed) {
  static Mutex mutex;
  // Never destroyed, so static destructors may still use it.
  static auto& contexts = *new std::vector<std::weak_ptr<Context>>;
  const LockGuard lock(mutex);
  std::erase_if(contexts, [](const auto& context) { return context.expired(); });
  for (const std::weak_ptr<Context>& entry : contexts) {
    std::shared_ptr<Context> context = entry.lock();
    if (context == nullptr) continue;
    if (creator != nullptr ? context->native_.creator == creator : context->handle() == borrowed) {
      return context;
    }
  }
  std::shared_ptr<Context> context(new Context(creator, borrowed));
  contexts.push_back(context);
  return context;
}

std::shared_ptr<Context> Context::open(const Driver& driver) {
  return find_or_make(&driver, nullptr);
}

std::shared_ptr<Context> Context::wrap(ze_context_handle_t handle) {
  const ze_result_t status = ze().get_context_status.attempt(handle);
  if (status == ZE_RESULT_ERROR_INVALID_ARGUMENT || status == ZE_RESULT_ERROR_INVALID_NULL_HANDLE) {
    throw_invalid("the Level Zero context is not usable: {}",
                  describe(status, "zeContextGetStatus"));
  }
  if (!means_missing(status)) ze().get_context_status.check(status);
  return find_or_make(nullptr, handle);
}

}  // namespace streampool::level_zero
