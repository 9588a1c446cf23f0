#include "report.h"

#include <unistd.h>

#include <map>

#include "devices.h"

namespace simulated {

using Counts = std::map<std::string, uint64_t>;

static Counts& counts = immortal<Counts>();
static Counts& violations = immortal<Counts>();
// The devices in use, each with its first cause.
static auto& contexts = immortal<std::map<int, std::string>>();

void count(const std::string& what, uint64_t amount) {
  Lock lock;
  counts[what] += amount;
}

void count(const std::string& what, const std::string& part) {
  count(what);
  count(what + ": " + part);
}

void note_peak(const std::string& what, uint64_t value) { counts[what] = std::max(counts[what], value); }

void touch(int device, const char* cause) {
  Lock lock;
  contexts.emplace(device, cause);
}

bool is_touched(int device) {
  Lock lock;
  return contexts.contains(device);
}

bool is_any_touched() { return !contexts.empty(); }

void violation(const std::string& text) {
  Lock lock;
  const bool is_new = violations[text]++ == 0;
  if (is_new) fprintf(stderr, "simulated CUDA: VIOLATION: %s\n", text.c_str());
  if (getenv("SIMULATED_CUDA_ABORT")) abort();
}

static std::string report_text() {
  std::string text = c10::str("simulated CUDA: report of ", program_invocation_short_name, "\n");
  for (auto& [device, cause] : contexts) {
    text += c10::str("  cuda:", device, " was touched, first by ", cause, "\n");
  }
  for (auto& [what, amount] : counts) {
    if (what.starts_with("kernels: ") && !getenv("SIMULATED_CUDA_KERNELS")) continue;
    text += c10::str("  ", what, " = ", amount, "\n");
  }
  text += c10::str("  violations = ", violations.size(), "\n");
  for (auto& [what, times] : violations) {
    text += c10::str("    ", times, " x ", what, "\n");
  }
  return text;
}

void write_report() {
  if (!is_any_touched()) return;
  const char* path = getenv("SIMULATED_CUDA_REPORT");
  FILE* file = path ? fopen(path, "a") : nullptr;
  fputs(report_text().c_str(), file ? file : stderr);
  fflush(nullptr);
  if (!violations.empty()) _exit(kViolationStatus);
}

}  // namespace simulated

uint64_t simulated_cuda_count(const char* what) {
  simulated::Lock lock;
  const auto found = simulated::counts.find(what);
  return found == simulated::counts.end() ? 0 : found->second;
}
