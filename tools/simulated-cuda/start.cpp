// Registers the simulator with libtorch when it is loaded in place of libtorch_cuda.so.

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include "copies.h"
#include "device_memory.h"
#include "kernels.h"
#include "operations.h"
#include "pinned_memory.h"
#include "report.h"
#include "streams.h"

namespace torch::jit {
void overrideCanFuseOnGPU(bool);
}

namespace simulated {

using c10::DeviceIndex, c10::DispatchKey;

struct Hooks final : at::CUDAHooksInterface {
  void init() const override { checked(0); }
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return hasCUDA(); }
  bool hasCUDA() const override { return device_count() > 0; }
  int getNumGPUs() const override { return device_count(); }
  DeviceIndex deviceCount() const override { return device_count(); }
  DeviceIndex current_device() const override { return simulated::current_device; }
  DeviceIndex getCurrentDevice() const override { return simulated::current_device; }
  void deviceSynchronize(DeviceIndex index) const override { guard().synchronizeDevice(index); }
  c10::Allocator* getCUDADeviceAllocator() const override { return &device_allocator(); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator(); }
  bool hasPrimaryContext(DeviceIndex index) const override { return is_touched(index); }
  const at::Generator& getDefaultGenerator(DeviceIndex index) const override { return default_generator(index); }

  bool isPinnedPtr(const void* data) const override {
    Lock lock;
    return find_pinned(data);
  }
};

static void record_stream(at::Tensor& tensor, c10::Stream user) {
  guard().recordDataPtrOnStream(tensor.storage().data_ptr(), user);
}

template <DispatchKey kHostKey>
static void make_view(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  c10::OptionalDeviceGuard on_device;
  for (const c10::IValue& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
    if (argument.isDevice()) on_device.reset_device(cuda(argument.toDevice().index()));
  }
  op.redispatchBoxed(c10::DispatchKeySet(kHostKey), stack);
}

template <DispatchKey kHostKey>
static torch::CppFunction kernel(bool is_view) {
  if (is_view) return torch::CppFunction::makeFromBoxedFunction<make_view<kHostKey>>();
  return torch::CppFunction::makeFromBoxedFunction<launch>();
}

static void register_kernels() {
  auto& dense = *new torch::Library(torch::Library::IMPL, "aten", DispatchKey::CUDA, __FILE__, __LINE__);
  auto& sparse = *new torch::Library(torch::Library::IMPL, "aten", DispatchKey::SparseCUDA, __FILE__, __LINE__);
  dense.impl("copy_", TORCH_FN(copy));
  dense.impl("record_stream", TORCH_FN(record_stream));
  for (const c10::OperatorName& id : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(id);
    if (!op || !id.name.starts_with("aten::")) continue;
    const std::string full_name = c10::toString(id);
    if (op->hasKernelForDispatchKey(DispatchKey::CPU) || is_convolution(name_of(*op))) {
      dense.impl(full_name.c_str(), kernel<DispatchKey::CPU>(is_view(*op)));
    }
    if (op->hasKernelForDispatchKey(DispatchKey::SparseCPU)) {
      sparse.impl(full_name.c_str(), kernel<DispatchKey::SparseCPU>(is_sparse_view(*op)));
    }
  }
}

static void end() {
  Lock lock;
  check_freed_blocks();
  write_report();
}

static bool start() {
  at::CUDAHooksRegistry()->Register("CUDAHooks", [](at::CUDAHooksArgs) { return std::make_unique<Hooks>(); });
  const c10::impl::DeviceGuardImplRegistrar registrar(c10::kCUDA, &guard());
  c10::SetAllocator(c10::kCUDA, &device_allocator());
  register_kernels();
  // TorchScript's fuser would need NVRTC.
  torch::jit::overrideCanFuseOnGPU(false);
  catch_faults();
  return atexit(end) == 0;
}

static const bool started = start();

}  // namespace simulated
