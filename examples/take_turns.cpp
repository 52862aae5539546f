// A trainer and a server take turns in memory that could not hold both.
#include <cstddef>
#include <cstdio>
#include <streampool/streampool.hpp>

using namespace streampool;

int main() {
  const Device device(backend_info(Backend::cuda).device_count > 0 ? Backend::cuda : Backend::host);
  const Queue queue(device);
  const Budget card(100 << 20);
  constexpr std::size_t kSize = 60 << 20;

  // [quote]
  const Pool trainer(device, card, "mapping=on");
  const Buffer weights(trainer, kSize, queue);
  queue.fill(weights.data<float>(), 0.5F, kSize / sizeof(float));
  trainer.pause();  // The weights wait in host memory.

  const Pool server(device, card, "mapping=on");
  const Buffer cache(server, kSize, queue);
  queue.fill(cache.data<float>(), 2.0F, kSize / sizeof(float));
  server.pause(PauseMode::drop);  // The cache will come back as zeros.

  trainer.resume();  // The weights are where they were.
  // [end quote]

  const auto last_of = [&](const Buffer& buffer) {
    float last = -1;
    queue.copy(&last, buffer.data<float>() + (kSize / sizeof(float)) - 1, sizeof(last));
    queue.synchronize();
    return last;
  };
  if (last_of(weights) != 0.5F) return 1;

  try {
    server.resume();
    return 1;
  } catch (const OutOfMemory& failure) {
    std::printf("as expected: %s\n", failure.what());
  }
  trainer.pause();
  server.resume();
  return last_of(cache) == 0 ? 0 : 1;
}
