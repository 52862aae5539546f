#include <cstdio>
#include <streampool/streampool.hpp>
#include <string>

int main() {
  const streampool::Device device(streampool::Backend::host);
  const streampool::Queue queue(device);
  const streampool::Pool pool(device, "limit=64M");

  std::string text(3, ' ');
  void* block = pool.allocate(1 << 20, queue);
  queue.memset(block, 'x', 1 << 20);
  queue.copy(text.data(), block, text.size());
  pool.deallocate(block, queue);
  queue.synchronize();
  std::printf("%s %s\n", STREAMPOOL_VERSION_STRING, text.c_str());

  // The library's exceptions must be the program's types too.
  try {
    pool.deallocate(pool.allocate(1 << 30, queue), queue);
  } catch (const streampool::OutOfMemory&) {
    return 0;
  }
  return 1;
}
