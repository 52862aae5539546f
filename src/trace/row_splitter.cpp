#include "src/trace/row_splitter.hpp"

#include <new>

namespace streampool::trace {
namespace {

// libcsv trims only outside quotes, and knows no no-break space, which pasted tables bring along.
std::string_view trim(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    if (text.starts_with(' ') || text.starts_with('\t')) {
      text.remove_prefix(1);
    }
    if (text.ends_with(' ') || text.ends_with('\t')) {
      text.remove_suffix(1);
    }
    if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size());
    }
    if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    }
  }
  return text;
}

}  // namespace

RowSplitter::RowSplitter(char delimiter) {
  csv_init(&parser_, CSV_STRICT | CSV_REPALL_NL);
  csv_set_delim(&parser_, static_cast<unsigned char>(delimiter));
}

RowSplitter::~RowSplitter() { csv_free(&parser_); }

RowSplitter::Outcome RowSplitter::feed(std::string_view line) {
  if (complete_) {
    complete_ = false;
    text_.clear();
    field_sizes_.clear();
    fields_.clear();
  }
  if (!parse(line) || !parse("\n")) {
    return Outcome::stray_quote;
  }
  if (!complete_) {
    return Outcome::open_quote;
  }

  std::string_view rest = text_;
  for (const std::size_t size : field_sizes_) {
    fields_.push_back(trim(rest.substr(0, size)));
    rest.remove_prefix(size);
  }
  while (!fields_.empty() && fields_.back().empty()) {
    fields_.pop_back();
  }
  return Outcome::complete;
}

bool RowSplitter::parse(std::string_view text) {
  if (csv_parse(&parser_, text.data(), text.size(), on_field, on_row_end, this) == text.size()) {
    return true;
  }
  if (csv_error(&parser_) != CSV_EPARSE) {
    throw std::bad_alloc();
  }
  return false;
}

void RowSplitter::on_field(void* text, std::size_t size, void* splitter) {
  auto& self = *static_cast<RowSplitter*>(splitter);
  self.text_.append(static_cast<const char*>(text), size);
  self.field_sizes_.push_back(size);
}

void RowSplitter::on_row_end(int /*terminator*/, void* splitter) {
  static_cast<RowSplitter*>(splitter)->complete_ = true;
}

}  // namespace streampool::trace
