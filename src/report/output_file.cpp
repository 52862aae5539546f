#include "src/report/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <system_error>

#include "src/output/held_write_signals.hpp"
#include "src/output/output_path.hpp"

namespace streampool::report {
namespace {

namespace fs = std::filesystem;
using detail::checked;
using detail::follow_links;
using detail::write_all;
using engine::UniqueFd;

mode_t mode_of_new_files() {
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

void write_beside_and_rename(const fs::path& path, mode_t mode, std::string_view content) {
  std::string draft = path.parent_path() / ".streampool-XXXXXX";
  const UniqueFd file(checked(mkstemp(draft.data())));
  // Or a file-size limit would end the command, and leave the draft.
  const detail::HeldWriteSignals held;
  try {
    checked(fchmod(file.number(), mode));
    write_all(file, content);
    checked(fsync(file.number()));
    fs::rename(draft, path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace

void replace_file(const fs::path& path, std::string_view content) {
  try {
    const fs::file_status status = fs::status(path);
    if (detail::names_descriptor(path)) {
      write_all(detail::continue_descriptor(path), content);
    } else if (!fs::exists(status)) {
      write_beside_and_rename(follow_links(path), mode_of_new_files(), content);
    } else if (fs::is_regular_file(status)) {
      checked(access(path.c_str(), W_OK));  // A rename would pass over a read-only mode.
      write_beside_and_rename(follow_links(path), static_cast<mode_t>(status.permissions()),
                              content);
    } else {
      write_all(UniqueFd(checked(open(path.c_str(), O_WRONLY | O_CLOEXEC))), content);
    }
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "cannot write " + path.string());
  }
}

}  // namespace streampool::report
