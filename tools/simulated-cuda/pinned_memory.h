// Pinned host memory. Pages that an unfinished copy uses are protected, so the host faults on them.
#pragma once

#include <c10/core/Allocator.h>

#include <set>

#include "order.h"

namespace simulated {

struct PinnedBlock {
  char* start;
  size_t size;
  // The streams that the host allocator waits for before it reuses the block.
  std::set<Queue> recorded;
  std::vector<Access> unfinished;

  // Opens all pages, for the simulator's own copy.
  void unprotect();
  // Closes the pages of the copies that the host has not yet waited for.
  void protect();
};

c10::Allocator& pinned_allocator();

// The block that holds an address, or null.
PinnedBlock* find_pinned(const void* address);

// Opens the pages of copies that have finished since.
void release_finished_pages();

// Reports the host's touching memory that is protected, or on a device.
void catch_faults();

}  // namespace simulated
