// A program of its own, since the C functions read streams_outlive_pool once.
#include <gtest/gtest.h>

#include "test/busy/fixture.hpp"
#include "test/busy/handle_allocator.hpp"

namespace streampool::test {
namespace {

using BusyPromisedStreams = Busy;

TEST_P(BusyPromisedStreams, KeepTheirBytes) {
  expect_intact(*make_handle_allocator(device(), Handles::kPromised));
}

INSTANTIATE_TEST_SUITE_P(, BusyPromisedStreams, testing::Values(Backend::host, Backend::cuda),
                         Busy::name);

}  // namespace
}  // namespace streampool::test
