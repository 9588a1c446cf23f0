// What a run did: its counts, the devices that it touched and its violations.
#pragma once

#include <string>

namespace simulated {

constexpr int kViolationStatus = 86;

void count(const std::string& what, uint64_t amount = 1);
// Counts both the total and its part.
void count(const std::string& what, const std::string& part);
void note_peak(const std::string& what, uint64_t value);

// On a real device this creates a context, which takes several hundred MB.
void touch(int device, const char* cause);
bool is_touched(int device);
bool is_any_touched();

void violation(const std::string& text);

// Prints the report of a process that used a device, and ends it at once if it had a violation.
void write_report();

}  // namespace simulated

// For tests, which find it with dlsym: a count so far, by its name in the report.
extern "C" uint64_t simulated_cuda_count(const char* what);
