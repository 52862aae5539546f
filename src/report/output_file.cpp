#include "src/report/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

namespace streampool::report {
namespace {

namespace fs = std::filesystem;

template <typename Result>
Result checked(Result result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

class File {
 public:
  explicit File(int descriptor) : descriptor_(checked(descriptor)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  void write_all(std::string_view content) const {
    while (!content.empty()) {
      content.remove_prefix(checked(write(descriptor_, content.data(), content.size())));
    }
  }

 private:
  int descriptor_;
};

/// Unlike fs::canonical, also through a link to a file that is yet to be made.
fs::path follow_links(fs::path path) {
  while (fs::is_symlink(path)) path = path.parent_path() / fs::read_symlink(path);
  return path;
}

mode_t mode_of_new_files() {
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

void write_beside_and_rename(const fs::path& path, mode_t mode, std::string_view content) {
  std::string draft = path.parent_path() / ".streampool-XXXXXX";
  const File file(mkstemp(draft.data()));
  try {
    checked(fchmod(file.descriptor(), mode));
    file.write_all(content);
    checked(fsync(file.descriptor()));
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
    if (!fs::exists(status)) {
      write_beside_and_rename(follow_links(path), mode_of_new_files(), content);
    } else if (fs::is_regular_file(status)) {
      checked(access(path.c_str(), W_OK));  // A rename would pass over a read-only mode.
      write_beside_and_rename(follow_links(path), static_cast<mode_t>(status.permissions()),
                              content);
    } else {
      File(open(path.c_str(), O_WRONLY | O_CLOEXEC)).write_all(content);
    }
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "cannot write " + path.string());
  }
}

}  // namespace streampool::report
