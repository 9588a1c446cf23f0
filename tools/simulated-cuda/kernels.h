// Kernels. Each is computed at once by libtorch's CPU kernel, and only its order is simulated.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace simulated {

// Runs an operation on the current stream of its arguments' device.
void launch(const c10::OperatorHandle& op, torch::jit::Stack* stack);

const at::Generator& default_generator(c10::DeviceIndex index);

}  // namespace simulated
