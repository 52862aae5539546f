#include "src/trace/row_splitter.hpp"

#include <new>

#include "src/config/text.hpp"

namespace streampool::trace {
namespace {

// libcsv trims only outside quotes, and knows no no-break space, which pasted tables bring along.
std::string_view trim(std::string_view text) {
  const auto is_visible = [](char byte) { return byte > ' ' && byte <= '~'; };
  if (text.empty() || (is_visible(text.front()) && is_visible(text.back()))) return text;
  return config::trim(text, /*line_ends_too=*/false);
}

}  // namespace

RowSplitter::RowSplitter(char delimiter, std::size_t row_bytes) : text_(row_bytes, '\0') {
  csv_init(&parser_, CSV_STRICT | CSV_REPALL_NL);
  csv_set_delim(&parser_, static_cast<unsigned char>(delimiter));
}

RowSplitter::~RowSplitter() { csv_free(&parser_); }

RowSplitter::Outcome RowSplitter::feed(std::string_view line) {
  if (complete_) {
    complete_ = false;
    text_size_ = 0;
    fields_.clear();
  }
  if (!parse(line) || !parse("\n")) return Outcome::stray_quote;
  if (!complete_) return Outcome::open_quote;

  while (!fields_.empty() && fields_.back().empty()) fields_.pop_back();
  return Outcome::complete;
}

bool RowSplitter::parse(std::string_view text) {
  if (csv_parse(&parser_, text.data(), text.size(), on_field, on_row_end, this) == text.size()) {
    return true;
  }
  if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
  return false;
}

void RowSplitter::on_field(void* text, std::size_t size, void* splitter) {
  auto& self = *static_cast<RowSplitter*>(splitter);
  const std::string_view field = trim({static_cast<const char*>(text), size});
  char* const copy = &self.text_[self.text_size_];
  const std::size_t copied = field.copy(copy, self.text_.size() - self.text_size_);
  self.text_size_ += copied;
  self.fields_.emplace_back(copy, copied);
}

void RowSplitter::on_row_end(int /*terminator*/, void* splitter) {
  static_cast<RowSplitter*>(splitter)->complete_ = true;
}

}  // namespace streampool::trace
