#include "src/sharing/export_table.hpp"

#include <algorithm>
#include <exception>
#include <string_view>
#include <utility>

namespace streampool::sharing {

using Status = Reply::Status;

/// False if one is not mapped any more.
bool ExportTable::add_pages(engine::Device& device, engine::Extent span, std::size_t offset,
                            Answer& answer) {
  const auto add = [&](engine::PageHandle handle, std::size_t size) {
    engine::SharedPage page = device.backend().sharing()->export_page(handle);
    answer.reply.pages[answer.files.size()] = {size, page.position};
    answer.files.push_back(std::move(page.file));
    const engine::LockGuard lock(mutex_);
    sent_pages_.insert(span.address + offset);
    offset += size;
  };
  while (offset < span.size && answer.files.size() < kBatchSize) {
    if (!device.pages()->visit_mapping(span.address + offset, add)) return false;
  }
  return true;
}

Ticket ExportTable::add(Export block) {
  block.ticket.exporter = exporter_;
  block.ticket.secret = make_secret();
  const engine::LockGuard lock(mutex_);
  if (exports_.size() >= next_sweep_) {
    std::erase_if(exports_, [](const auto& entry) { return entry.second.lifetime.expired(); });
    next_sweep_ = std::max(kMinSweep, 2 * exports_.size());
  }
  Export& known = exports_[key_of(block.ticket)];
  if (known.lifetime.expired()) known = std::move(block);
  return known.ticket;
}

std::optional<Export> ExportTable::find(const Ticket& ticket) {
  const engine::LockGuard lock(mutex_);
  const auto found = exports_.find(key_of(ticket));
  if (found == exports_.end() || found->second.ticket != ticket) return std::nullopt;
  return found->second;
}

Answer ExportTable::answer(const Request& request) {
  const std::optional<Export> block = find(request.ticket);
  const auto device = block && !block->lifetime.expired() ? block->device.lock() : nullptr;
  if (device == nullptr) return {{.status = Status::kFreed}};
  Answer answer;
  try {
    const bool is_mapped =
        add_pages(device->engine(), block->ticket.layout.span, request.offset, answer);
    // If the block was freed meanwhile, those pages may be another's.
    if (!is_mapped || block->lifetime.expired()) return {{.status = Status::kFreed}};
  } catch (const std::exception& failure) {
    answer = {{.status = Status::kFailed}};
    std::string_view(failure.what()).copy(answer.reply.cause.data(), answer.reply.cause.size() - 1);
  }
  return answer;
}

bool ExportTable::forget_pages(engine::Extent span) {
  const engine::LockGuard lock(mutex_);
  const std::size_t before = sent_pages_.size();
  sent_pages_.erase(sent_pages_.lower_bound(span.address), sent_pages_.lower_bound(span.end()));
  return sent_pages_.size() != before;
}

}  // namespace streampool::sharing
