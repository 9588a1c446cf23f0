#include "tensors.h"

#include <ATen/core/List.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>

#include "device_memory.h"

namespace simulated {

using at::Tensor;

void set_layout(const Tensor& tensor, const Tensor& like) {
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
}

Tensor with_storage(const Tensor& like, c10::Storage storage) {
  const c10::DispatchKeySet keys(storage.device().is_cuda() ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU);
  Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, like.dtype());
  set_layout(tensor, like);
  tensor._set_conj(like.is_conj());
  tensor._set_neg(like.is_neg());
  return tensor;
}

Tensor with_parts(const Tensor& sparse, const Convert& convert) {
  const Tensor indices = convert(sparse._indices());
  const Tensor values = convert(sparse._values());
  const auto options = values.options().layout(c10::kSparse);
  return at::_sparse_coo_tensor_unsafe(indices, values, sparse.sizes(), options, sparse.is_coalesced());
}

c10::IValue map_tensors(const c10::IValue& value, const Convert& convert) {
  if (value.isTensor() && value.toTensor().defined()) return convert(value.toTensor());
  if (!value.isList()) return value;
  auto list = value.toList().copy();
  for (size_t i = 0; i < list.size(); i++) list.set(i, map_tensors(list.get(i), convert));
  return list;
}

Tensor host_view(const Tensor& tensor, Queue queue, const std::string& name, bool writes) {
  if (tensor.is_sparse()) {
    return with_parts(tensor, [&](const Tensor& part) { return host_view(part, queue, name, writes); });
  }
  Lock lock;
  DeviceBlock& block = block_of(tensor.storage().data_ptr());
  if (tensor.numel() > 0) {
    const Span span = span_of(tensor, tensor.storage_offset() * tensor.itemsize());
    note_access(block.unfinished, queue, name, writes, span);
  }
  return with_storage(tensor, block.contents);
}

}  // namespace simulated
