// A vector in device memory that grows without a copy, so that pointers into it stay right.
#include <cstddef>
#include <cstdio>
#include <streampool/streampool.hpp>
#include <vector>

using namespace streampool;

// [quote]
template <typename T>
class GrowableVector {
 public:
  // 64 GiB of addresses, and no memory yet.
  explicit GrowableVector(const Queue& queue) : queue_(queue), buffer_(64ULL << 30, queue) {}

  T* data() const { return buffer_.data<T>(); }
  std::size_t size() const { return buffer_.size() / sizeof(T); }

  void append(std::size_t count, const T& value) {
    const std::size_t end = size();
    buffer_.resize((end + count) * sizeof(T));  // Work on the earlier elements runs on.
    queue_.fill(data() + end, value, count);
  }

 private:
  Queue queue_;
  GrowableBuffer buffer_;
};
// [end quote]

int main() {
  constexpr int kSteps = 8;
  constexpr std::size_t kCount = 300'000;
  const Device device(backend_info(Backend::cuda).device_count > 0 ? Backend::cuda : Backend::host);
  const Queue queue(device);

  GrowableVector<int> vector(queue);
  const int* const start = vector.data();
  for (int step = 0; step < kSteps; ++step) vector.append(kCount, step);

  std::vector<int> values(kSteps * kCount);
  queue.copy(values.data(), start, values.size() * sizeof(int));
  queue.synchronize();
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (values[index] != static_cast<int>(index / kCount)) {
      std::fprintf(stderr, "element %zu is wrong\n", index);
      return 1;
    }
  }
  std::printf("%zu elements grew in place on %s\n", vector.size(), device.name().c_str());
}
