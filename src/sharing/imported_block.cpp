#include <bit>
#include <list>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/base/scope_guard.hpp"
#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/queue_state.hpp"
#include "src/sharing/import_cache.hpp"
#include "src/sharing/view.hpp"
#include "src/vm/mapping_users.hpp"
#include "streampool/sharing.hpp"

namespace streampool {
namespace detail {
namespace {

using sharing::View;

/// A queue's work on an import that has been dropped.
class Use {
 public:
  Use(const std::shared_ptr<QueueState>& queue, std::shared_ptr<View> view)
      : device_(queue->device()),
        queue_(queue),
        is_per_thread_(device_->queues().is_per_thread(queue->handle())),
        view_(std::move(view)) {
    if (queue->timeline() != nullptr) fence_ = queue->timeline()->cover_from_outside();
  }

  /// Waits for the work if it can. False if that has to be tried again.
  bool await() {
    // The per-thread default stream is another queue in each thread. The legacy one follows them
    // all, and unlike an event for the whole device it leaves other streams' captures alone.
    if (is_per_thread_) return await(device_->queues().canonical({}));
    if (const std::shared_ptr<QueueState> queue = queue_.lock()) return await(queue->handle());
    // Its stream may be gone. It has left a last event, unless it was wrapped during a capture.
    if (fence_.timeline == nullptr) {
      reject_argument("a queue that used it was dropped, and cannot be waited for");
    }
    fence_.timeline->poll();
    return fence_.is_finished();
  }

 private:
  bool await(engine::QueueHandle queue) {
    engine::QueueProvider& queues = device_->queues();
    if (!queues.identify(queue)) return false;
    const engine::EventHandle event = queues.record(queue, engine::EventHandle::kNone);
    const engine::ScopeGuard recording([&] { queues.destroy_event(event); });
    queues.await(event);
    return true;
  }

  std::shared_ptr<DeviceState> device_;
  /// Weak, since the program may destroy a wrapped stream once it has dropped its own handles.
  std::weak_ptr<QueueState> queue_;
  bool is_per_thread_;
  engine::Fence fence_;
  std::shared_ptr<View> view_;
};

/// The uses that could not be waited for.
class DeferredUses {
 public:
  void retry_with(std::list<Use>& uses) {
    const engine::LockGuard lock(mutex_);
    uses.splice(uses.end(), to_retry_);
  }
  void keep_first(std::list<Use>& uses, bool may_retry) {
    const engine::LockGuard lock(mutex_);
    std::list<Use>& kept = may_retry ? to_retry_ : failed_;
    kept.splice(kept.end(), uses, uses.begin());
  }

 private:
  engine::Mutex mutex_;
  std::list<Use> to_retry_ SP_GUARDED_BY(mutex_);
  /// Work may still be using their memory: a leak is the lesser harm.
  std::list<Use> failed_ SP_GUARDED_BY(mutex_);
};

/// Blocks until the work that `users` hold now is done, and then lets go of the view. No call may
/// wait for a queue that is capturing: the view is then kept, and each later call tries again.
void close_after(const std::vector<Queue>& users, const std::shared_ptr<View>& view) {
  std::list<Use> uses;
  for (const Queue& queue : users) uses.emplace_back(Access::state(queue), view);
  auto& deferred = engine::one_per_process<DeferredUses>();
  deferred.retry_with(uses);
  while (!uses.empty()) {
    std::optional<bool> is_done;  // Empty after a failure.
    logging_failure("closing an import", [&] { is_done = uses.front().await(); });
    is_done == true ? uses.pop_front() : deferred.keep_first(uses, is_done.has_value());
  }
}

}  // namespace

class ImportedBlockState {
 public:
  ImportedBlockState(std::shared_ptr<View> view, engine::Extent exported)
      : view_(std::move(view)), extent_(view_->add_block(exported)) {}
  ImportedBlockState(const ImportedBlockState&) = delete;
  ImportedBlockState& operator=(const ImportedBlockState&) = delete;
  ~ImportedBlockState() {
    view_->remove_block(extent_);
    logging_failure("closing an import", [&] { close_after(users_.queues(), view_); });
  }

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return view_->device(); }
  [[nodiscard]] engine::Extent extent() const { return extent_; }

  void add_user(const Queue& queue) {
    if (!device()->is_inherited()) users_.add(queue);
  }

 private:
  const std::shared_ptr<View> view_;
  const engine::Extent extent_;
  MappingUsers users_{device()->kind()};
};

}  // namespace detail

namespace {

using detail::Access;
using detail::ImportedBlockState;
using sharing::Ticket;
using sharing::View;

template <typename OpenView>
std::unique_ptr<ImportedBlockState> import_block(std::string_view exported, OpenView open_view) {
  const Ticket ticket = sharing::decode(exported);
  return detail::translate_errors(
      [&] { return std::make_unique<ImportedBlockState>(open_view(ticket), ticket.layout.block); });
}

ImportedBlockState& open(const std::unique_ptr<ImportedBlockState>& state) {
  if (state == nullptr) {
    detail::reject_argument("the import is empty: it was reset, moved from or never opened");
  }
  return *state;
}

}  // namespace

ImportedBlock::ImportedBlock() noexcept = default;

ImportedBlock::ImportedBlock(std::string_view exported)
    : state_(import_block(exported, [](const Ticket& ticket) { return View::open(ticket); })) {}

ImportedBlock::ImportedBlock(const Device& device, std::string_view exported)
    : state_(import_block(exported, [&](const Ticket& ticket) {
        return View::open(Access::state(device), ticket);
      })) {}

ImportedBlock::ImportedBlock(ImportCache& cache, std::string_view exported)
    : state_(import_block(exported,
                          [&](const Ticket& ticket) { return cache.state_->view_for(ticket); })) {}

ImportedBlock::ImportedBlock(ImportedBlock&& other) noexcept = default;

ImportedBlock& ImportedBlock::operator=(ImportedBlock&& other) noexcept {
  ImportedBlock replaced(std::move(other));
  std::swap(state_, replaced.state_);
  return *this;
}

ImportedBlock::~ImportedBlock() { reset(); }

void* ImportedBlock::start() const noexcept {
  return state_ != nullptr ? std::bit_cast<void*>(state_->extent().address) : nullptr;
}

std::size_t ImportedBlock::size() const noexcept {
  return state_ != nullptr ? state_->extent().size : 0;
}

Device ImportedBlock::device() const { return Access::handle<Device>(open(state_).device()); }

void ImportedBlock::record_use(const Queue& queue) { open(state_).add_user(queue); }

void ImportedBlock::reset() noexcept {
  if (state_ != nullptr && state_->device()->is_inherited()) std::ignore = state_.release();
  state_.reset();
}

}  // namespace streampool
