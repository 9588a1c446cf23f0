// libtorch's c10d store.

#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "quiet.h"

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
