// Memory on the devices. Its addresses are never mapped, so the host cannot read it.
#pragma once

#include <ATen/core/Tensor.h>

#include <set>

#include "order.h"

namespace simulated {

// What new memory holds: NaN as a float, and -1 as an integer.
constexpr int kPoison = 0xff;

struct DeviceBlock {
  const char* address;
  // Where the bytes really are.
  c10::Storage contents;
  size_t size;
  // The stream whose pool the block goes back to.
  Queue owner;
  // The streams that the allocator waits for before it reuses the block.
  std::set<Queue> recorded;
  std::vector<Access> unfinished;
};

c10::Allocator& device_allocator();
bool is_device_address(const void* address);
DeviceBlock& block_of(const c10::DataPtr& data);

// The block that holds an address, if any does, and how far into it that lies.
std::pair<DeviceBlock*, size_t> block_at(const void* address);
void poison(const c10::Storage& contents);

// Gives host memory an address on the current device, as an allocation of the current stream.
c10::DataPtr place_on_device(const c10::Storage& contents);

// Reports the blocks that were freed too early, even if nothing was allocated after them.
void check_freed_blocks();

// All bytes from a tensor's first element, which is at `begin`, to its last.
Span span_of(const at::Tensor& tensor, size_t begin);

}  // namespace simulated
