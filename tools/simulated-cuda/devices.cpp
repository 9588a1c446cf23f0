#include "devices.h"

#include <algorithm>

namespace simulated {

thread_local c10::DeviceIndex current_device = 0;
thread_local int64_t current_streams[kMostDevices] = {};

static std::recursive_mutex& mutex = immortal<std::recursive_mutex>();

Lock::Lock() : held_(mutex) {}

c10::DeviceIndex device_count() {
  static const char* const wanted = getenv("SIMULATED_CUDA_DEVICES");
  return wanted ? std::clamp(atoi(wanted), 0, kMostDevices) : 2;
}

c10::DeviceIndex checked(c10::DeviceIndex index) {
  TORCH_CHECK(device_count() > 0, "No CUDA GPUs are available");
  TORCH_CHECK(index < device_count(), "CUDA error: invalid device ordinal");
  return index < 0 ? current_device : index;
}

c10::Device cuda(c10::DeviceIndex index) { return c10::Device(c10::kCUDA, checked(index)); }

Queue queue_of(const c10::Stream& stream) { return {stream.device_index(), stream.id()}; }

Queue current_queue(c10::Device device) {
  const c10::DeviceIndex index = checked(device.index());
  return {index, current_streams[index]};
}

std::string describe(Queue queue) { return c10::str("cuda:", queue.first, " stream ", queue.second); }

}  // namespace simulated
