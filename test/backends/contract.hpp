// The fixture for what every backend owes the engine.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <ostream>
#include <vector>

#include "pool/backend.hpp"

namespace streampool::test {

struct BackendCase {
  const char* name;
  engine::Probe (*probe)();
  std::unique_ptr<engine::Backend> (*open)(int ordinal);
  /// Both null where the device has no bytes.
  void (*store)(engine::Backend& backend, engine::Address address, std::uint64_t value);
  std::uint64_t (*load)(engine::Backend& backend, engine::Address address);
};

inline void PrintTo(const BackendCase& backend, std::ostream* out) { *out << backend.name; }

/// Opens device 0, or skips the test where there is none.
class Contract : public testing::TestWithParam<BackendCase> {
 protected:
  void SetUp() override;

  engine::Backend& backend() { return *backend_; }

  static bool has_bytes() { return GetParam().store != nullptr; }
  void store(engine::Address at, std::uint64_t value) { GetParam().store(*backend_, at, value); }
  std::uint64_t load(engine::Address at) { return GetParam().load(*backend_, at); }

 private:
  std::unique_ptr<engine::Backend> backend_;
};

std::vector<BackendCase> all_backends();

}  // namespace streampool::test
