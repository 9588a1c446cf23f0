#include "kernels.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/DeviceGuard.h>

#include <span>

#include "device_memory.h"
#include "operations.h"
#include "report.h"
#include "streams.h"
#include "tensors.h"

namespace simulated {

using at::Tensor;

constexpr double kLargestProduct = 4096.0 * 4096 * 4096;

const at::Generator& default_generator(c10::DeviceIndex index) {
  static auto& generators = immortal<std::array<at::Generator, kMostDevices>>();
  Lock lock;
  at::Generator& generator = generators[checked(index)];
  if (!generator.defined()) generator = at::detail::createCPUGenerator();
  return generator;
}

// One operation, from moving its arguments to the host to moving its results back.
class Kernel {
 public:
  Kernel(std::string name, Queue queue) : name_(std::move(name)), queue_(queue) {}

  // Queues the operation, and replaces its arguments with views on the host.
  void start(const std::vector<c10::Argument>& formals, std::span<c10::IValue> arguments) {
    Lock lock;
    if (!only_allocates(name_)) {
      enqueue(queue_);
      if (name_ != "_local_scalar_dense") count("kernels", name_);
    }
    for (size_t i = 0; i < formals.size(); i++) {
      c10::IValue& argument = arguments[i];
      const bool written = formals[i].alias_info() && formals[i].alias_info()->isWrite();
      if (argument.isDevice()) argument = c10::Device(c10::kCPU);
      if (argument.isNone() && formals[i].name() == "generator") argument = default_generator(-1);
      argument = map_tensors(argument, [&](const Tensor& tensor) { return to_host(tensor, written); });
    }
  }

  // Gives the device whatever the CPU's kernel allocated or resized.
  void finish(std::span<c10::IValue> results) {
    for (const Operand& operand : operands_) {
      if (operand.written) write_back(operand);
    }
    for (c10::IValue& result : results) {
      result = map_tensors(result, [&](const Tensor& host) { return to_device(host); });
    }
  }

 private:
  struct Operand {
    Tensor device;
    Tensor host;
    bool written;
  };

  Tensor to_host(const Tensor& tensor, bool written) {
    TORCH_CHECK(tensor.is_cuda() || !written, "Expected all tensors to be on the same device, but ", name_,
                " writes to the CPU");
    if (!tensor.is_cuda()) return tensor;
    const Tensor host = host_view(tensor, queue_, name_, written && !only_allocates(name_));
    operands_.push_back({tensor, host, written});
    return host;
  }

  Tensor to_device(const Tensor& host) {
    for (const Operand& operand : operands_) {
      if (operand.host.is_same(host)) return operand.device;
    }
    return adopt(host);
  }

  // A device tensor for a new host tensor, which may be a view of an operand.
  Tensor adopt(const Tensor& host) {
    if (host.is_sparse()) return with_parts(host, [&](const Tensor& part) { return adopt(part); });
    Lock lock;
    for (const Operand& operand : operands_) {
      const bool is_alias = !operand.host.is_sparse() && operand.host.is_alias_of(host);
      if (is_alias) return with_storage(host, operand.device.storage());
    }
    const c10::Storage contents = host.storage();
    if (only_allocates(name_)) poison(contents);
    const c10::Storage storage({}, contents.nbytes(), place_on_device(contents), &device_allocator(), true);
    return with_storage(host, storage);
  }

  void write_back(const Operand& operand) {
    const auto& [device, host, written] = operand;
    if (host.is_sparse()) {
      device.unsafeGetTensorImpl()->shallow_copy_from(adopt(host).getIntrusivePtr());
      return;
    }
    const c10::Storage& storage = device.storage();
    const c10::Storage& contents = host.storage();
    const bool is_same_memory = contents.is_alias_of(block_of(storage.data_ptr()).contents);
    if (!is_same_memory || contents.nbytes() != storage.nbytes()) {
      storage.set_data_ptr_noswap(place_on_device(contents));
      storage.set_nbytes(contents.nbytes());
    }
    if (device.sizes() != host.sizes() || device.strides() != host.strides()) set_layout(device, host);
  }

  std::string name_;
  Queue queue_;
  std::vector<Operand> operands_;
};

// Tests keep a GPU busy with products that would take the CPU minutes. Those give NaN instead.
static void skip_if_huge(c10::IValue& left, c10::IValue& right) {
  const Tensor a = left.toTensor();
  const Tensor b = right.toTensor();
  if (a.dim() != 2 || b.dim() != 2 || double(a.numel()) * b.size(1) < kLargestProduct) return;
  left = a.new_full({a.size(0), 1}, NAN);
  right = b.new_full({1, b.size(1)}, NAN);
  count("huge matrix products answered with NaN");
}

static void compute(const c10::OperatorHandle& op, torch::jit::Stack* stack) try {
  op.callBoxed(stack);
} catch (const c10::Error& error) {
  const std::string& text = error.msg();
  if (text.find("out of bounds") != std::string::npos || text.starts_with("index out of range")) {
    violation(c10::str("a device-side assert in ", name_of(op), " would end all use of the device: ", text));
  }
  throw;
}

void launch(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto& formals = op.schema().arguments();
  const std::string name = name_of(op);
  const size_t first = stack->size() - formals.size();
  const Arguments arguments = torch::jit::last(*stack, formals.size());
  const bool waits = synchronises(name, arguments);
  const c10::DeviceGuard on_device(common_device(name, arguments));
  const c10::impl::ExcludeDispatchKeyGuard no_autograd(c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  const Queue queue = current_queue(cuda());

  Kernel kernel(name, queue);
  kernel.start(formals, std::span(*stack).subspan(first));
  if (name == "mm") skip_if_huge((*stack)[first], (*stack)[first + 1]);
  compute(op, stack);
  kernel.finish(std::span(*stack).subspan(first));
  if (waits) host_waits(queue, name == "_local_scalar_dense" ? "item" : name);
}

}  // namespace simulated
