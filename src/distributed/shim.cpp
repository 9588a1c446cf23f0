// libtorch's c10d store.

#include <c10/util/Logging.h>

#include <mutex>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "../ffi.h"

namespace {

// c10d logs a C++ stack before it throws, and we report what it throws. Its only switch is the
// process's log level, so that is raised while any call of ours is inside the store.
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

}  // namespace

extern "C" {

char* tch_feed_store_new(const char* host, uint16_t port, bool serve, int64_t timeout_ms, c10d::TCPStore** out) {
  return quietly([&] {
    c10d::TCPStoreOptions options;
    options.port = port;
    options.isServer = serve;
    options.waitWorkers = false;
    options.multiTenant = true;
    options.timeout = std::chrono::milliseconds(timeout_ms);
    *out = c10::make_intrusive<c10d::TCPStore>(host, options).release();
  });
}

void tch_feed_store_free(c10d::TCPStore* store) { c10::intrusive_ptr<c10d::TCPStore>::reclaim(store); }

char* tch_feed_store_set(c10d::TCPStore* store, const char* key, const uint8_t* data, size_t len) {
  return quietly([&] { store->set(key, std::vector<uint8_t>(data, data + len)); });
}

char* tch_feed_store_get(c10d::TCPStore* store, const char* key, void* into,
                         void (*take)(void* into, const uint8_t* data, size_t len)) {
  return quietly([&] {
    auto value = store->get(key);
    if (!value.empty()) take(into, value.data(), value.size());
  });
}

char* tch_feed_store_add(c10d::TCPStore* store, const char* key, int64_t amount, int64_t* out) {
  return quietly([&] { *out = store->add(key, amount); });
}

char* tch_feed_store_delete(c10d::TCPStore* store, const char* key) {
  return quietly([&] { store->deleteKey(key); });
}

}  // extern "C"
