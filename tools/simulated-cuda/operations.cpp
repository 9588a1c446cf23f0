#include "operations.h"

#include <algorithm>
#include <set>

#include "tensors.h"

namespace simulated {

using Names = std::set<std::string>;

std::string name_of(const c10::OperatorHandle& op) { return op.schema().name().substr(strlen("aten::")); }

bool is_view(const c10::OperatorHandle& op) {
  static const Names views = {"as_strided",   "view",            "_reshape_alias", "unfold",
                              "view_as_real", "view_as_complex", "is_set_to"};
  // With no argument, `set_` makes a new storage on the CPU.
  if (name_of(op) == "set_") return !op.schema().overload_name().empty();
  return views.contains(name_of(op));
}

bool is_sparse_view(const c10::OperatorHandle& op) {
  static const Names views = {"_sparse_coo_tensor_with_dims", "_sparse_coo_tensor_with_dims_and_tensors",
                              "empty", "sparse_dim", "dense_dim", "_nnz", "_indices", "_values", "indices",
                              "values", "is_coalesced", "_coalesced_"};
  return views.contains(name_of(op));
}

// Plain `convolution` is left alone, because tracing records only the `_convolution` inside it.
bool is_convolution(const std::string& name) { return name == "_convolution" || name == "convolution_backward"; }

bool only_allocates(const std::string& name) {
  return name == "empty" || name == "empty_strided" || name == "resize_";
}

static bool is_indexing(const std::string& name) { return name == "index" || name == "_index_put_impl_"; }

// A mask goes through `nonzero`, and an index on the CPU through a blocking upload.
static bool index_synchronises(const c10::IValue& index) {
  if (!index.isTensor() || !index.toTensor().defined()) return false;
  return index.toTensor().is_cpu() || index.toTensor().scalar_type() == c10::kBool;
}

bool synchronises(const std::string& name, Arguments arguments) {
  static const Names always = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_unique",
                               "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive",
                               "_coalesce", "_to_sparse"};
  // Its last argument is the size of the output.
  if (name == "repeat_interleave") return arguments.back().isNone();
  if (is_indexing(name)) return std::ranges::any_of(arguments[1].toListRef(), index_synchronises);
  return always.contains(name);
}

c10::Device common_device(const std::string& name, Arguments arguments) {
  std::vector<c10::Device> devices;
  for (const c10::IValue& argument : arguments) {
    if (argument.isDevice() && argument.toDevice().is_cuda()) devices.push_back(cuda(argument.toDevice().index()));
    const bool is_index = argument.isList() && is_indexing(name);
    map_tensors(argument, [&](const at::Tensor& tensor) {
      const bool may_stay_on_host = tensor.is_cpu() && (tensor.dim() == 0 || is_index);
      if (!may_stay_on_host) devices.push_back(tensor.device());
      return tensor;
    });
  }
  for (c10::Device other : devices) {
    TORCH_CHECK(other == devices[0], "Expected all tensors to be on the same device, but ", name, " got ",
                devices[0], " and ", other);
  }
  return devices.empty() ? cuda() : devices[0];
}

}  // namespace simulated
