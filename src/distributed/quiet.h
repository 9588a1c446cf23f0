// Calls into c10d that leave its errors to us.
#pragma once

#include <c10/util/Logging.h>

#include <mutex>

#include "../ffi.h"

// c10d logs a C++ stack before it throws, and we report what it throws. Its only switch is the
// process's log level, so that is raised while any call of ours is inside c10d.
class Quiet {
 public:
  Quiet() {
    const std::lock_guard lock(mutex_);
    if (inside_++ > 0) return;
    level_ = FLAGS_caffe2_log_level;
    if (!getenv("TORCH_CPP_LOG_LEVEL")) FLAGS_caffe2_log_level = kOnlyFatal;
  }

  ~Quiet() {
    const std::lock_guard lock(mutex_);
    if (--inside_ == 0) FLAGS_caffe2_log_level = level_;
  }

 private:
  static constexpr int kOnlyFatal = 3;
  static inline std::mutex mutex_;
  static inline int inside_ = 0;
  static inline int level_ = 0;
};

template <typename Body>
char* quietly(Body body) noexcept {
  const Quiet quiet;
  return catching(body);
}
