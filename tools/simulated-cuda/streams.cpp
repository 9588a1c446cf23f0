#include "streams.h"

#include <algorithm>

#include "device_memory.h"
#include "pinned_memory.h"
#include "report.h"

namespace simulated {

using c10::Device, c10::DeviceIndex, c10::Stream;

constexpr int kPoolStreams = 32;

static void host_learns(const Clock& clock) {
  host_clock.join(clock);
  release_finished_pages();
}

void host_waits(Queue queue, const std::string& cause) {
  Lock lock;
  count("host syncs", cause);
  host_learns(clock_of(queue));
}

Queue queue_of_native(const void* stream) {
  const auto number = reinterpret_cast<uintptr_t>(stream);
  return {number % kMostDevices, number / kMostDevices};
}

static bool query(Timeline& timeline) {
  const auto is_finished = [](auto entry) { return entry.second <= host_clock.of(entry.first); };
  const bool is_done = timeline.polled || std::ranges::all_of(timeline.clock, is_finished);
  timeline.polled = true;
  if (is_done) host_learns(timeline.clock);
  return is_done;
}

// Whether this run acts as if the program never made a call, to show that its tests would notice.
static bool is_ignored(std::string_view call) {
  static const char* const ignored = getenv("SIMULATED_CUDA_IGNORE");
  return ignored && call == ignored;
}

// After an event call c10 goes back to the thread's device with cudaSetDevice, which creates a
// context there. torch 2.11 does so after all three calls, and 2.15 after destroying.
static void return_from(DeviceIndex index, const char* cause) {
  if (index != current_device) touch(current_device, cause);
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
  static Stream stream(Device device, int64_t id) { return Stream(Stream::UNSAFE, cuda(device.index()), id); }
  static Timeline& timeline(void* event) { return *static_cast<Timeline*>(event); }

  c10::DeviceType type() const override { return c10::kCUDA; }
  DeviceIndex deviceCount() const noexcept override { return device_count(); }
  Device getDevice() const override { return cuda(); }
  void setDevice(Device device) const override { exchangeDevice(device); }
  void uncheckedSetDevice(Device device) const noexcept override { current_device = device.index(); }

  Device exchangeDevice(Device device) const override {
    const DeviceIndex index = checked(device.index());
    if (index != current_device) touch(index, "a device guard");
    return cuda(std::exchange(current_device, index));
  }

  Stream getStream(Device device) const override { return stream(device, current_queue(device).second); }
  Stream getDefaultStream(Device device) const override { return stream(device, 0); }
  Stream getNewStream(Device device, int) const override { return getStreamFromGlobalPool(device, false); }

  Stream getStreamFromGlobalPool(Device device, bool) const override {
    static int handed_out[kMostDevices] = {};
    Lock lock;
    const DeviceIndex index = checked(device.index());
    touch(index, "a new stream");
    return stream(device, 1 + handed_out[index]++ % kPoolStreams);
  }

  void* getStreamNativeHandle(const Stream stream) const override {
    return reinterpret_cast<void*>(stream.id() * kMostDevices + stream.device_index());
  }

  Stream exchangeStream(Stream next) const override {
    return stream(next.device(), std::exchange(current_streams[next.device_index()], next.id()));
  }

  bool queryStream(const Stream& stream) const override {
    Lock lock;
    return query(streams[queue_of(stream)]);
  }

  void synchronizeStream(const Stream& stream) const override {
    host_waits(queue_of(stream), "stream synchronize");
  }

  void synchronizeDevice(DeviceIndex wanted) const override {
    Lock lock;
    const DeviceIndex index = checked(wanted);
    touch(index, "a device synchronize");
    for (auto& [queue, timeline] : streams) {
      if (queue.first == index) host_clock.join(timeline.clock);
    }
    host_waits({index, 0}, "device synchronize");
  }

  void recordDataPtrOnStream(const c10::DataPtr& data, const Stream& stream) const override {
    Lock lock;
    if (!is_ignored("record_stream")) block_of(data).recorded.insert(queue_of(stream));
  }

  void record(void** event, const Stream& stream, DeviceIndex index, c10::EventFlag) const override {
    TORCH_CHECK(index < 0 || index == stream.device_index(), "an event cannot move to another device's stream");
    Lock lock;
    touch(stream.device_index(), "an event");
    count("events recorded");
    if (!*event) *event = new Timeline;
    timeline(*event) = {clock_of(queue_of(stream))};
    return_from(stream.device_index(), "recording another device's event");
  }

  void block(void* event, const Stream& stream) const override {
    if (!event || is_ignored("wait")) return;
    Lock lock;
    clock_of(queue_of(stream)).join(timeline(event).clock);
    return_from(stream.device_index(), "making another device's stream wait");
  }

  bool queryEvent(void* event) const override {
    Lock lock;
    return !event || query(timeline(event));
  }

  void synchronizeEvent(void* event) const override {
    Lock lock;
    count("host syncs", "event synchronize");
    if (event) host_learns(timeline(event).clock);
  }

  void destroyEvent(void* event, DeviceIndex index) const noexcept override {
    if (event) return_from(index, "destroying another device's event");
    delete static_cast<Timeline*>(event);
  }
};

const c10::impl::DeviceGuardImplInterface& guard() {
  static const auto& instance = immortal<Guard>();
  return instance;
}

}  // namespace simulated
