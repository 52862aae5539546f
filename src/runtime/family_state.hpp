#pragma once

#include <memory>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/device/device.hpp"
#include "src/runtime/import_table.hpp"
#include "streampool/device.hpp"

namespace streampool::detail {

/// What the devices of a family share: host memory, events and imports. They open and close
/// together, since a pool of one may carry fences of any.
///
/// It is open while the program has a handle to any of it. Its pools keep it alive, but not open.
class FamilyState : public std::enable_shared_from_this<FamilyState> {
 public:
  [[nodiscard]] Backend kind() const { return kind_; }
  engine::Family& engine() { return engine_; }
  ImportTable& imports() { return imports_; }
  /// A pointer that keeps it open. Null once it has closed.
  [[nodiscard]] std::shared_ptr<FamilyState> share() const { return open_.lock(); }

  /// Blocks until the work that its devices hold now is done.
  void synchronize();
  /// The same, and every fence so far is finished. Throws if a capture is announced.
  void finish_fences();
  /// Each is withdrawn once its capture has ended.
  void announce_capture();
  void withdraw_capture();

 protected:
  explicit FamilyState(Backend kind) : kind_(kind) {}
  void add_member(engine::Device& device);

  std::weak_ptr<FamilyState> open_;

 private:
  std::vector<engine::Device*> members();

  const Backend kind_;
  engine::Family engine_;
  ImportTable imports_{[this] { synchronize(); }};

  engine::Mutex announcing_;
  engine::Mutex mutex_;
  std::vector<engine::Device*> members_ SP_GUARDED_BY(mutex_);
};

/// Blocks until the work that every queue of a device holds now is done.
void await_whole_device(engine::QueueProvider& queues);

}  // namespace streampool::detail
