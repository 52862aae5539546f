// Built programs have these sizes in their code, so none may change within a major version.
#include <gtest/gtest.h>

#include <cstddef>
#include <typeinfo>

#include "streampool/streampool.hpp"

namespace streampool {
namespace {

template <typename... Types>
void expect_size(std::size_t bytes) {
  ([&] { EXPECT_EQ(sizeof(Types), bytes) << typeid(Types).name(); }(), ...);
}

TEST(Layout, OfHandlesAndOwnersIsAsReleased) {
  expect_size<Budget, Device, Event, GraphMemory, OutOfOrderQueue, Pool, Queue>(16);
  expect_size<AddressRange, PhysicalMemory>(16);
  expect_size<Mapping, GrowableBuffer, ImportedBlock, ImportCache>(8);
  expect_size<Error, OutOfMemory>(24);
  expect_size<HostImport>(40);
  expect_size<Buffer, Capture>(56);
}

TEST(Layout, OfResultsIsAsReleased) {
  expect_size<MemoryCapabilities>(4);
  expect_size<MemoryInfo, GraphMemory::Block, BlockInfo::Piece>(16);
  expect_size<OutOfOrderQueue::Allocation>(24);
  expect_size<VirtualMemoryInfo>(32);
  expect_size<BackendInfo>(40);
  expect_size<PointerInfo, LegacyIpcHandle>(72);
  expect_size<Counts>(80);
  expect_size<BucketStats>(88);
  expect_size<PoolStats>(96);
  expect_size<BlockInfo>(104);
  expect_size<QueueStats>(112);
  expect_size<Snapshot>(192);
}

}  // namespace
}  // namespace streampool
