// Device tensors as CPU tensors on the same bytes, so that the CPU's kernels can work on them.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include "devices.h"

namespace simulated {

using Convert = std::function<at::Tensor(const at::Tensor&)>;

void set_layout(const at::Tensor& tensor, const at::Tensor& like);

// A tensor with the type and layout of `like`, on the storage's device.
at::Tensor with_storage(const at::Tensor& like, c10::Storage storage);

// A sparse tensor with its indices and values converted.
at::Tensor with_parts(const at::Tensor& sparse, const Convert& convert);

// An argument or result with its tensors converted, those in lists too.
c10::IValue map_tensors(const c10::IValue& value, const Convert& convert);

// A CPU tensor on a device tensor's bytes, for the current operation of `queue` to use.
at::Tensor host_view(const at::Tensor& tensor, Queue queue, const std::string& name, bool writes);

}  // namespace simulated
