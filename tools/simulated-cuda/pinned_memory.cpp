#include "pinned_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "device_memory.h"
#include "report.h"

namespace simulated {

static size_t pinned_bytes = 0;
static auto& pinned_blocks = immortal<std::map<const void*, PinnedBlock>>();

static size_t page_start(size_t offset) { return offset / getpagesize() * getpagesize(); }

void PinnedBlock::unprotect() { mprotect(start, size, PROT_READ | PROT_WRITE); }

void PinnedBlock::protect() {
  std::erase_if(unfinished, [](const Access& use) { return use.precedes(host_clock); });
  unprotect();
  // Downloads come last, because they forbid reading too.
  for (bool writes : {false, true}) {
    for (const Access& use : unfinished) {
      if (use.writes != writes) continue;
      const size_t begin = page_start(use.span.begin);
      mprotect(start + begin, use.span.end - begin, writes ? PROT_NONE : PROT_READ);
    }
  }
}

void release_finished_pages() {
  for (auto& [start, block] : pinned_blocks) {
    if (!block.unfinished.empty()) block.protect();
  }
}

PinnedBlock* find_pinned(const void* address) {
  const auto after = pinned_blocks.upper_bound(address);
  if (after == pinned_blocks.begin()) return nullptr;
  PinnedBlock& block = std::prev(after)->second;
  return address < block.start + block.size ? &block : nullptr;
}

// torch's host allocator keeps a freed block until its copies end, but only those that it was told of.
static void free_pinned(void* start) {
  Lock lock;
  const auto entry = pinned_blocks.extract(start);
  const PinnedBlock& block = entry.mapped();
  for (const Access& use : block.unfinished) {
    if (!block.recorded.contains(use.queue)) violation("pinned memory was freed during " + describe(use));
  }
  pinned_bytes -= block.size;
  munmap(start, block.size);
}

struct PinnedAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t size) override {
    if (size == 0) return {nullptr, c10::Device(c10::kCPU)};
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TORCH_CHECK(start != MAP_FAILED, "CUDA error: out of memory");
    memset(start, kPoison, size);
    Lock lock;
    // torch borrows any context that exists, and otherwise makes one on the current device.
    if (!is_any_touched()) touch(current_device, "a pinned allocation");
    pinned_blocks[start] = {.start = static_cast<char*>(start), .size = size};
    pinned_bytes += size;
    note_peak("peak bytes pinned", pinned_bytes);
    return {start, start, free_pinned, c10::Device(c10::kCPU)};
  }

  void copy_data(void* to, const void* from, size_t size) const override { default_copy_data(to, from, size); }
};

c10::Allocator& pinned_allocator() {
  static auto& allocator = immortal<PinnedAllocator>();
  return allocator;
}

// The lock is safe to take, because a fault is raised by the faulting thread's own instruction.
static void on_fault(int, siginfo_t* fault, void*) {
  Lock lock;
  const char* address = static_cast<char*>(fault->si_addr);
  if (PinnedBlock* block = find_pinned(address)) {
    const size_t offset = address - block->start;
    for (const Access& use : block->unfinished) {
      const bool is_in_use = use.span.begin <= offset && offset < use.span.end;
      if (is_in_use) violation("the host touched pinned memory during " + describe(use));
    }
    mprotect(block->start + page_start(offset), getpagesize(), PROT_READ | PROT_WRITE);
  } else if (is_device_address(address)) {
    violation("the host dereferenced a device pointer");
    _exit(kViolationStatus);
  } else {
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
  }
}

void catch_faults() {
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
}

}  // namespace simulated
