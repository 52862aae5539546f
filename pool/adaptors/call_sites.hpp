#pragma once

#include "pool/adaptors/adaptor.hpp"
#include "pool/base/log.hpp"

namespace streampool::engine {

/// Notes the call site of each new block.
class CallSiteAdaptor final : public Adaptor {
 public:
  using Adaptor::Adaptor;

  Allocation allocate(Layout layout, std::size_t requested, Timeline& queue) override {
    const Allocation allocation = below().allocate(layout, requested, queue);
    if (allocation.block != nullptr) note(*allocation.block, core().settings().find_call_site());
    return allocation;
  }

  Block* split(Allocation allocation, Address boundary) override {
    Block* const upper = below().split(allocation, boundary);
    if (upper != nullptr) note(*upper, core().metadata().call_site_of(*allocation.block));
    return upper;
  }

 private:
  void note(Block& block, CallSiteId site) const noexcept {
    if (site == kNoCallSite) return;
    logging_failure("noting a call site", [&] { core().metadata().set_call_site(block, site); });
  }
};

}  // namespace streampool::engine
