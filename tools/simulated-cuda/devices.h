// The devices, their streams, and which of them each thread has current.
#pragma once

#include <c10/core/Stream.h>

#include <mutex>
#include <string>

namespace simulated {

constexpr int kMostDevices = 16;

// A device, and a stream of it. Stream 0 is the default one.
using Queue = std::pair<int, int64_t>;

// One lock guards all state. Entry points take it, and what they call relies on that.
class Lock {
 public:
  Lock();

 private:
  std::lock_guard<std::recursive_mutex> held_;
};

// State is never destroyed, because other libraries free tensors at exit.
template <typename T>
T& immortal() {
  return *new T();
}

extern thread_local c10::DeviceIndex current_device;
extern thread_local int64_t current_streams[kMostDevices];

c10::DeviceIndex device_count();

// Fails as CUDA does on a device that does not exist. A negative index means the current device.
c10::DeviceIndex checked(c10::DeviceIndex index);
c10::Device cuda(c10::DeviceIndex index = -1);

Queue queue_of(const c10::Stream& stream);
Queue current_queue(c10::Device device);
std::string describe(Queue queue);

}  // namespace simulated
