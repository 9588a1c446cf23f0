// Copies to, from and between the devices.
#pragma once

#include <ATen/core/Tensor.h>

namespace simulated {

at::Tensor& copy(at::Tensor& to, const at::Tensor& from, bool non_blocking);

}  // namespace simulated
