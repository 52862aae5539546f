#include "backends/host/jemalloc_arena.hpp"

#include <dlfcn.h>
#include <jemalloc/jemalloc.h>
#include <sys/types.h>

#include <string>
#include <system_error>

#include "backends/host/types.hpp"

namespace streampool::host {
namespace {

using Mallctl = int (*)(const char*, void*, std::size_t*, void*, std::size_t);

template <typename Function>
Function require(void* library, const char* name) {
  void* address = dlsym(library, name);
  if (address == nullptr) {
    throw_unavailable("the library lacks {}", name);
  }
  return reinterpret_cast<Function>(address);
}

void check(int error, const std::string& control) {
  if (error != 0) {
    throw_unavailable("mallctl({}) failed: {}", control, std::generic_category().message(error));
  }
}

template <typename Value>
Value read_control(Mallctl control, const std::string& name) {
  Value value{};
  std::size_t size = sizeof(value);
  check(control(name.c_str(), &value, &size, nullptr, 0), name);
  return value;
}

void write_control(Mallctl control, const std::string& name, ssize_t value) {
  check(control(name.c_str(), nullptr, nullptr, &value, sizeof(value)), name);
}

}  // namespace

JemallocArena::JemallocArena(const char* library_file) {
  void* library = dlopen(library_file, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw_unavailable("{}", dlerror());
  }
  const auto control = require<Mallctl>(library, "mallctl");
  mallocx_ = require<decltype(mallocx_)>(library, "mallocx");
  dallocx_ = require<decltype(dallocx_)>(library, "dallocx");
  version_ = read_control<const char*>(control, "version");
  index_ = read_control<unsigned>(control, "arenas.create");

  // The pool is the cache: what it gives back must leave the process.
  const std::string arena = "arena." + std::to_string(index_);
  write_control(control, arena + ".dirty_decay_ms", 0);
  write_control(control, arena + ".muzzy_decay_ms", 0);
}

void* JemallocArena::allocate(std::size_t size, std::size_t alignment) const {
  return mallocx_(size, MALLOCX_ARENA(index_) | MALLOCX_TCACHE_NONE | MALLOCX_ALIGN(alignment));
}

void JemallocArena::deallocate(void* memory) const { dallocx_(memory, MALLOCX_TCACHE_NONE); }

}  // namespace streampool::host
