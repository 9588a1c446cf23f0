#include "device_memory.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include "report.h"

namespace simulated {

constexpr size_t kAddressSpace = size_t{1} << 40;
constexpr size_t kDeviceAlignment = 512;

static size_t device_bytes = 0;
// For each stream's pool, other streams' unfinished use of the blocks in it.
static auto& freed = immortal<std::map<Queue, std::vector<Access>>>();

static auto& blocks = immortal<std::map<const char*, DeviceBlock*, std::greater<>>>();

static char* address_space() {
  static void* const start = mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  TORCH_CHECK(start != MAP_FAILED, "simulated CUDA: no address space is left for the devices");
  return static_cast<char*>(start);
}

static char* new_address(size_t size) {
  static size_t next = 0;
  const size_t padded = (size / kDeviceAlignment + 1) * kDeviceAlignment;
  if (next + padded > kAddressSpace) next = 0;
  char* address = address_space() + next;
  next += padded;
  return address;
}

bool is_device_address(const void* address) {
  return address_space() <= address && address < address_space() + kAddressSpace;
}

// As in torch's caching allocator, a freed block may be its stream's very next allocation.
static void check_reuse(Queue owner) {
  for (const Access& use : std::exchange(freed[owner], {})) {
    if (use.precedes(clock_of(owner))) continue;
    violation(c10::str("early reuse: memory of ", describe(owner), " was freed during ", describe(use),
                       ", with no record_stream or wait"));
  }
}

void check_freed_blocks() {
  for (auto& [owner, uses] : freed) check_reuse(owner);
}

static void free_on_device(void* context) {
  const std::unique_ptr<DeviceBlock> block(static_cast<DeviceBlock*>(context));
  Lock lock;
  device_bytes -= block->size;
  blocks.erase(block->address);
  for (const Access& use : block->unfinished) {
    const bool is_waited_for = use.queue == block->owner || block->recorded.contains(use.queue);
    if (!is_waited_for) freed[block->owner].push_back(use);
  }
}

c10::DataPtr place_on_device(const c10::Storage& contents) {
  Lock lock;
  const Queue owner = current_queue(cuda());
  const size_t size = contents.nbytes();
  touch(owner.first, "an allocation");
  check_reuse(owner);
  char* const address = size ? new_address(size) : nullptr;
  auto* block = new DeviceBlock{.address = address, .contents = contents, .size = size, .owner = owner};
  note_access(block->unfinished, owner, "the memory's previous user", true, {0, size});
  device_bytes += size;
  note_peak("peak bytes on devices", device_bytes);
  blocks[address] = block;
  return {address, block, free_on_device, cuda()};
}

std::pair<DeviceBlock*, size_t> block_at(const void* address) {
  const auto below = blocks.lower_bound(static_cast<const char*>(address));
  if (below == blocks.end()) return {};
  const size_t offset = static_cast<const char*>(address) - below->first;
  return {offset < below->second->size ? below->second : nullptr, offset};
}

DeviceBlock& block_of(const c10::DataPtr& data) {
  DeviceBlock* block = data.cast_context<DeviceBlock>(free_on_device);
  TORCH_CHECK(block, "simulated CUDA: this tensor's memory did not come from the device's allocator");
  return *block;
}

void poison(const c10::Storage& contents) {
  std::fill_n(static_cast<char*>(contents.mutable_data()), contents.nbytes(), kPoison);
}

struct DeviceAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t size) override {
    const c10::Storage contents({}, size, c10::GetCPUAllocator(), /*resizable=*/true);
    poison(contents);
    return place_on_device(contents);
  }

  void copy_data(void*, const void*, size_t) const override { TORCH_CHECK(false, "not simulated"); }
};

c10::Allocator& device_allocator() {
  static auto& allocator = immortal<DeviceAllocator>();
  return allocator;
}

Span span_of(const at::Tensor& tensor, size_t begin) {
  size_t elements = 1;
  for (int64_t axis = 0; axis < tensor.dim(); axis++) {
    elements += (tensor.size(axis) - 1) * tensor.stride(axis);
  }
  return {begin, begin + elements * tensor.itemsize()};
}

}  // namespace simulated
