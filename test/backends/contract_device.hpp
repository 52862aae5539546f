#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "pool/provider/backend.hpp"

namespace streampool::test {

using Bytes = std::vector<std::byte>;

/// The same for the same seed, and without a period that would hide a wrong offset.
Bytes noise(std::size_t size, unsigned seed);
/// For memory that the host can touch.
std::span<std::byte> on_host(engine::Extent memory);
engine::Extent extent_of(Bytes& bytes);
testing::AssertionResult are_equal(std::span<const std::byte> actual,
                                   std::span<const std::byte> expected);
const char* name_of(engine::MemoryKind kind);

/// An open device, with one queue. It frees what a test allocates through it.
class ContractDevice {
 public:
  ContractDevice(std::unique_ptr<engine::Backend> backend, bool has_bytes);
  ContractDevice(const ContractDevice&) = delete;
  ContractDevice& operator=(const ContractDevice&) = delete;
  ~ContractDevice();

  engine::Backend& backend() { return *backend_; }
  [[nodiscard]] bool has_bytes() const { return has_bytes_; }
  [[nodiscard]] engine::QueueHandle queue() const { return queue_; }
  void synchronize() { backend_->queues().synchronize(queue_); }
  bool has_pending_work(engine::QueueHandle queue);

  /// Those that the device offers.
  std::vector<engine::MemoryKind> kinds();
  engine::Extent allocate(engine::MemoryKind kind, std::size_t size);

  // These copy on `queue()`, and wait.
  void write(engine::Address to, const Bytes& bytes);
  Bytes read(engine::Extent memory);
  /// Where there are no bytes, only that the addresses can be read.
  testing::AssertionResult holds(engine::Address at, const Bytes& expected);

 private:
  std::unique_ptr<engine::Backend> backend_;
  const bool has_bytes_;
  const engine::QueueHandle queue_;
  std::vector<std::pair<engine::MemoryKind, engine::Extent>> allocations_;
};

}  // namespace streampool::test
