// Which operations are certain to come before which. Work counts as unfinished until the host has
// waited for it, and vector clocks find the accesses that a real device would be free to reorder.
#pragma once

#include <map>
#include <vector>

#include "devices.h"

namespace simulated {

// For each stream, how many of its operations are certain to come first.
struct Clock : std::map<Queue, uint64_t> {
  uint64_t of(Queue queue) const;
  void join(const Clock& other);
};

// A stream or an event.
struct Timeline {
  Clock clock;
  // The first query is answered "not yet", and the second "done", so that a polling loop ends.
  bool polled = false;
};

// The bytes from `begin` up to `end` of an allocation.
struct Span {
  size_t begin;
  size_t end;
};

// One operation's use of part of an allocation.
struct Access {
  Queue queue;
  uint64_t tick;
  std::string name;
  bool writes;
  Span span;

  bool precedes(const Clock& clock) const { return tick <= clock.of(queue); }
};

std::string describe(const Access& use);

// What any host thread has waited for. The threads' own ordering is not visible from here.
extern Clock& host_clock;
extern std::map<Queue, Timeline>& streams;

// Everything that comes before the next operation on a stream.
Clock& clock_of(Queue queue);

// Starts the next operation on a stream.
void enqueue(Queue queue);

// Adds the current operation of `queue` to an allocation's unfinished accesses, and reports races.
void note_access(std::vector<Access>& unfinished, Queue queue, const std::string& name, bool writes, Span span);

}  // namespace simulated
