#include "order.h"

#include "report.h"

namespace simulated {

Clock& host_clock = immortal<Clock>();
std::map<Queue, Timeline>& streams = immortal<std::map<Queue, Timeline>>();

uint64_t Clock::of(Queue queue) const { return contains(queue) ? at(queue) : 0; }

void Clock::join(const Clock& other) {
  for (auto [queue, tick] : other) (*this)[queue] = std::max(of(queue), tick);
}

std::string describe(const Access& use) {
  return c10::str(use.writes ? "a write" : "a read", " by ", use.name, " on ", describe(use.queue));
}

Clock& clock_of(Queue queue) {
  Clock& clock = streams[queue].clock;
  clock.join(host_clock);
  return clock;
}

void enqueue(Queue queue) {
  clock_of(queue)[queue]++;
  streams[queue].polled = false;
}

static bool conflict(const Access& old, const Access& now) {
  const bool overlap = now.span.begin < old.span.end && old.span.begin < now.span.end;
  return overlap && (now.writes || old.writes);
}

// Whether anything that would race with `old` races with `now` too.
static bool supersedes(const Access& now, const Access& old) {
  const bool covers = now.span.begin <= old.span.begin && old.span.end <= now.span.end;
  return covers && now.queue == old.queue && (now.writes || !old.writes);
}

void note_access(std::vector<Access>& unfinished, Queue queue, const std::string& name, bool writes, Span span) {
  const Clock& clock = clock_of(queue);
  const Access now{queue, clock.of(queue), name, writes, span};
  for (const Access& old : unfinished) {
    if (conflict(old, now) && !old.precedes(clock)) {
      violation(c10::str("race: ", describe(now), " is not ordered after ", describe(old)));
    }
  }
  std::erase_if(unfinished, [&](const Access& old) { return supersedes(now, old) || old.precedes(host_clock); });
  unfinished.push_back(now);
}

}  // namespace simulated
