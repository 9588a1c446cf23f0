// Pinned memory, streams and events, which tch lacks. It needs no CUDA toolkit, because it goes
// through c10's device-generic interfaces.
//
// Each call makes its own device current. c10 otherwise goes back to the thread's device with
// cudaSetDevice, which creates a context of about 500 MB on GPU 0.

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include "../ffi.h"

namespace {

c10::impl::VirtualGuardImpl cuda() { return c10::impl::VirtualGuardImpl(c10::kCUDA); }

c10::Device gpu(int index) { return c10::Device(c10::kCUDA, index); }

at::TensorOptions host(int kind) { return at::TensorOptions().dtype(at::ScalarType(kind)); }

template <typename Body>
char* on_device(c10::Device device, Body body) noexcept {
  return catching([&] {
    const c10::DeviceGuard current(device);
    body();
  });
}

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

char* tch_feed_set_device(int device) {
  return catching([&] { cuda().setDevice(gpu(device)); });
}

char* tch_feed_pinned(int device, const int64_t* shape, size_t rank, int kind, at::Tensor** out) {
  return on_device(gpu(device), [&] {
    *out = new at::Tensor(at::empty(at::IntArrayRef(shape, rank), host(kind).pinned_memory(true)));
  });
}

// Wraps the caller's memory. `release(owner)` runs when the last view of the tensor is gone.
char* tch_feed_wrap(void* data, const int64_t* shape, size_t rank, int kind, void* owner,
                    void (*release)(void*), at::Tensor** out) {
  return catching([&] {
    *out = new at::Tensor(at::for_blob(data, at::IntArrayRef(shape, rank))
                              .context(owner, release)
                              .options(host(kind))
                              .target_device(c10::Device(c10::kCPU))
                              .make_tensor());
  });
}

char* tch_feed_stream_from_pool(int device, c10::Stream** out) {
  return on_device(gpu(device), [&] { *out = new c10::Stream(cuda().getStreamFromGlobalPool(gpu(device), false)); });
}

char* tch_feed_stream_current(int device, c10::Stream** out) {
  return on_device(gpu(device), [&] { *out = new c10::Stream(cuda().getStream(gpu(device))); });
}

void tch_feed_stream_free(c10::Stream* stream) { delete stream; }

char* tch_feed_stream_native(const c10::Stream* stream, void** out) {
  return on_device(stream->device(), [&] { *out = stream->native_handle(); });
}

char* tch_feed_stream_enter(const c10::Stream* stream, c10::StreamGuard** out) {
  return catching([&] { *out = new c10::StreamGuard(*stream); });
}

void tch_feed_stream_leave(c10::StreamGuard* guard) { delete guard; }

char* tch_feed_stream_synchronize(const c10::Stream* stream) {
  return on_device(stream->device(), [&] { cuda().synchronizeStream(*stream); });
}

char* tch_feed_stream_wait_for(const c10::Stream* stream, const c10::Event* event) {
  return on_device(stream->device(), [&] { event->block(*stream); });
}

char* tch_feed_stream_claim(const c10::Stream* stream, const at::Tensor* tensor) {
  return on_device(stream->device(), [&] { tensor->record_stream(*stream); });
}

char* tch_feed_event_record(const c10::Stream* stream, c10::Event** out) {
  return on_device(stream->device(), [&] {
    auto event = std::make_unique<c10::Event>(c10::kCUDA);
    event->record(*stream);
    *out = event.release();
  });
}

char* tch_feed_event_is_done(const c10::Event* event, bool* out) {
  return on_device(event->device(), [&] { *out = event->query(); });
}

char* tch_feed_event_synchronize(const c10::Event* event) {
  return on_device(event->device(), [&] { event->synchronize(); });
}

// On a device that has failed the event is left behind, and the next call reports the failure.
void tch_feed_event_free(c10::Event* event) {
  free(on_device(event->device(), [&] { delete event; }));
}

}  // extern "C"
