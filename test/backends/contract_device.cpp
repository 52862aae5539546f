#include "test/backends/contract_device.hpp"

#include <algorithm>
#include <random>

namespace streampool::test {

using engine::Address;
using engine::Extent;
using engine::MemoryKind;

Bytes noise(std::size_t size, unsigned seed) {
  std::mt19937 random(seed);
  Bytes bytes(size);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
  return bytes;
}

std::span<std::byte> on_host(Extent memory) {
  return {reinterpret_cast<std::byte*>(memory.address), memory.size};
}

Extent extent_of(Bytes& bytes) { return {reinterpret_cast<Address>(bytes.data()), bytes.size()}; }

testing::AssertionResult are_equal(std::span<const std::byte> actual,
                                   std::span<const std::byte> expected) {
  if (std::ranges::equal(actual, expected)) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "the bytes differ at offset "
         << std::ranges::mismatch(actual, expected).in1 - actual.begin() << " of " << actual.size();
}

const char* name_of(MemoryKind kind) {
  switch (kind) {
    case MemoryKind::kDevice:
      return "device memory";
    case MemoryKind::kHost:
      return "host memory";
    case MemoryKind::kWriteCombined:
      return "write-combined memory";
    case MemoryKind::kShared:
      return "shared memory";
    case MemoryKind::kReadOnlyShared:
      break;
  }
  return "read-only shared memory";
}

ContractDevice::ContractDevice(std::unique_ptr<engine::Backend> backend, bool has_bytes)
    : backend_(std::move(backend)),
      has_bytes_(has_bytes && backend_->commands() != nullptr),
      queue_(backend_->queues().create_queue()) {}

ContractDevice::~ContractDevice() {
  EXPECT_NO_THROW({
    synchronize();
    backend_->queues().destroy_queue(queue_);
    for (const auto& [kind, memory] : allocations_) backend_->memory_of(kind)->deallocate(memory);
  });
}

bool ContractDevice::has_pending_work(engine::QueueHandle queue) {
  engine::QueueProvider& queues = backend_->queues();
  const engine::EventHandle end = queues.record(queue, engine::EventHandle::kNone);
  const bool is_pending = !queues.is_finished(end);
  queues.destroy_event(end);
  return is_pending;
}

std::vector<MemoryKind> ContractDevice::kinds() {
  std::vector kinds{MemoryKind::kDevice, MemoryKind::kHost, MemoryKind::kWriteCombined,
                    MemoryKind::kShared, MemoryKind::kReadOnlyShared};
  std::erase_if(kinds, [&](MemoryKind kind) { return backend_->memory_of(kind) == nullptr; });
  return kinds;
}

Extent ContractDevice::allocate(MemoryKind kind, std::size_t size) {
  const Extent memory{backend_->memory_of(kind)->allocate(size).value(), size};
  allocations_.emplace_back(kind, memory);
  return memory;
}

void ContractDevice::write(Address to, const Bytes& bytes) {
  backend_->commands()->copy(queue_, to, reinterpret_cast<Address>(bytes.data()), bytes.size());
  synchronize();
}

Bytes ContractDevice::read(Extent memory) {
  Bytes bytes(memory.size);
  backend_->commands()->copy(queue_, extent_of(bytes).address, memory.address, memory.size);
  synchronize();
  return bytes;
}

testing::AssertionResult ContractDevice::holds(Address at, const Bytes& expected) {
  const Bytes actual = read({at, expected.size()});
  return has_bytes_ ? are_equal(actual, expected) : testing::AssertionSuccess();
}

}  // namespace streampool::test
