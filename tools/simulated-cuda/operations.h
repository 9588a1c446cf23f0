// What is known of libtorch's operations by name. These lists are not derived from its CUDA code.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace simulated {

using Arguments = c10::ArrayRef<c10::IValue>;

// The name without `aten::` or an overload.
std::string name_of(const c10::OperatorHandle& op);

// Whether its CPU kernel works only on sizes and strides, and so serves device tensors as it is.
bool is_view(const c10::OperatorHandle& op);
bool is_sparse_view(const c10::OperatorHandle& op);

// Whether it chooses among cuDNN and its kin by device, and so has to be taken whole.
bool is_convolution(const std::string& name);

bool only_allocates(const std::string& name);

// Whether the host needs a value from the device, for the result or for its shape.
bool synchronises(const std::string& name, Arguments arguments);

// The one device that the arguments agree on. Fails as CUDA does if they do not.
c10::Device common_device(const std::string& name, Arguments arguments);

}  // namespace simulated
