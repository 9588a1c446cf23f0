// What libtorch offers and tch does not: pinned memory, streams, events, a module's schema and
// mode, and the c10d store. It needs no CUDA toolkit, because it goes through c10's
// device-generic interfaces.
//
// A function that can fail returns null, or a message for the caller to `free`.

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <torch/csrc/jit/api/module.h>

#include <cstring>

namespace {

template <typename Body>
char* guarded(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const c10::Error& error) {
    return strdup(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return strdup(error.what());
  } catch (...) {
    return strdup("unknown C++ exception");
  }
}

c10::impl::VirtualGuardImpl cuda() { return c10::impl::VirtualGuardImpl(c10::kCUDA); }

c10::Stream current_stream(const c10::Stream& side) { return cuda().getStream(side.device()); }

at::TensorOptions host(int kind) { return at::TensorOptions().dtype(at::ScalarType(kind)); }

// The `training` flag of each submodule, since a model may keep some of them frozen.
using Modes = std::vector<std::pair<torch::jit::Module, bool>>;

}  // namespace

extern "C" {

// Loads libtorch_cuda.so from beside libtorch_cpu.so. The linker drops it, as no symbol names it.
char* tch_feed_load_cuda() {
  Dl_info info;
  if (!dladdr(reinterpret_cast<void*>(&at::_ops::empty_memory_format::call), &info)) {
    return strdup("libtorch_cpu.so was not found in this process");
  }
  std::string path = info.dli_fname;
  path = path.substr(0, path.rfind('/') + 1) + "libtorch_cuda.so";
  return dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL) ? nullptr : strdup(dlerror());
}

char* tch_feed_pinned(const int64_t* shape, size_t rank, int kind, at::Tensor** out) {
  return guarded([&] {
    *out = new at::Tensor(at::empty(at::IntArrayRef(shape, rank), host(kind).pinned_memory(true)));
  });
}

// Wraps the caller's memory. `release(owner)` runs when the last view of the tensor is gone.
char* tch_feed_wrap(void* data, const int64_t* shape, size_t rank, int kind, void* owner,
                    void (*release)(void*), at::Tensor** out) {
  return guarded([&] {
    *out = new at::Tensor(at::for_blob(data, at::IntArrayRef(shape, rank))
                              .context(owner, release)
                              .options(host(kind))
                              .target_device(c10::Device(c10::kCPU))
                              .make_tensor());
  });
}

char* tch_feed_stream_new(int device, c10::Stream** out) {
  return guarded([&] {
    *out = new c10::Stream(cuda().getStreamFromGlobalPool(c10::Device(c10::kCUDA, device), false));
  });
}

void tch_feed_stream_free(c10::Stream* stream) { delete stream; }

char* tch_feed_stream_enter(const c10::Stream* stream, c10::StreamGuard** out) {
  return guarded([&] { *out = new c10::StreamGuard(*stream); });
}

void tch_feed_stream_leave(c10::StreamGuard* guard) { delete guard; }

char* tch_feed_stream_synchronize(const c10::Stream* stream) {
  return guarded([&] { cuda().synchronizeStream(*stream); });
}

char* tch_feed_current_is_idle(const c10::Stream* side, bool* out) {
  return guarded([&] { *out = cuda().queryStream(current_stream(*side)); });
}

char* tch_feed_event_record(const c10::Stream* stream, c10::Event** out) {
  return guarded([&] {
    auto event = std::make_unique<c10::Event>(c10::kCUDA);
    event->record(*stream);
    *out = event.release();
  });
}

void tch_feed_event_free(c10::Event* event) { delete event; }

char* tch_feed_current_waits_for(const c10::Stream* side, const c10::Event* event) {
  return guarded([&] { event->block(current_stream(*side)); });
}

char* tch_feed_current_uses(const c10::Stream* side, const at::Tensor* tensor) {
  return guarded([&] { tensor->record_stream(current_stream(*side)); });
}

char* tch_feed_module_share(const torch::jit::Module* module, torch::jit::Module** out) {
  return guarded([&] { *out = new torch::jit::Module(*module); });
}

char* tch_feed_module_arguments(const torch::jit::Module* module, void* list,
                                void (*each)(void* list, const char* name, const char* type)) {
  return guarded([&] {
    const auto& arguments = module->get_method("forward").function().getSchema().arguments();
    for (size_t i = 1; i < arguments.size(); i++) {
      each(list, arguments[i].name().c_str(), arguments[i].type()->annotation_str().c_str());
    }
  });
}

char* tch_feed_module_eval(const torch::jit::Module* module, Modes** out) {
  return guarded([&] {
    auto modes = std::make_unique<Modes>();
    for (auto part : module->modules()) {
      // A frozen module has no such attribute.
      if (part.hasattr("training")) modes->emplace_back(part, part.is_training());
    }
    for (auto& [part, training] : *modes) part.setattr("training", false);
    *out = modes.release();
  });
}

char* tch_feed_module_restore(Modes* saved) {
  std::unique_ptr<Modes> modes(saved);
  return guarded([&] {
    for (auto& [part, training] : *modes) part.setattr("training", training);
  });
}

// Builds a module from TorchScript source, so that tests need no Python.
char* tch_feed_module_define(const char* source, torch::jit::Module** out) {
  return guarded([&] {
    auto module = std::make_unique<torch::jit::Module>(c10::QualifiedName("Defined"));
    module->register_attribute("training", c10::BoolType::get(), true);
    module->define(source);
    *out = module.release();
  });
}

char* tch_feed_store_new(const char* host, uint16_t port, bool serve, int64_t timeout_ms,
                         c10d::TCPStore** out) {
  return guarded([&] {
    c10d::TCPStoreOptions options;
    options.port = port;
    options.isServer = serve;
    options.waitWorkers = false;
    options.multiTenant = true;
    options.timeout = std::chrono::milliseconds(timeout_ms);
    *out = c10::make_intrusive<c10d::TCPStore>(host, options).release();
  });
}

void tch_feed_store_free(c10d::TCPStore* store) {
  c10::intrusive_ptr<c10d::TCPStore>::reclaim(store);
}

char* tch_feed_store_set(c10d::TCPStore* store, const char* key, const uint8_t* data, size_t len) {
  return guarded([&] { store->set(key, std::vector<uint8_t>(data, data + len)); });
}

char* tch_feed_store_get(c10d::TCPStore* store, const char* key, void* into,
                         void (*take)(void* into, const uint8_t* data, size_t len)) {
  return guarded([&] {
    auto value = store->get(key);
    if (!value.empty()) take(into, value.data(), value.size());
  });
}

char* tch_feed_store_add(c10d::TCPStore* store, const char* key, int64_t amount, int64_t* out) {
  return guarded([&] { *out = store->add(key, amount); });
}

char* tch_feed_store_delete(c10d::TCPStore* store, const char* key) {
  return guarded([&] { store->deleteKey(key); });
}

}  // extern "C"
