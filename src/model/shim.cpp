// A TorchScript module's signature, mode and buffers, which tch does not show, and AOTInductor's packages.

#include <ATen/record_function.h>
#include <c10/core/DeviceGuard.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <torch/csrc/jit/api/module.h>

#include "../ffi.h"

#ifndef NDEBUG
#error "RecordFunction::inputs would read a field that a released libtorch lacks"
#endif

namespace {

using torch::jit::Module;
using Package = torch::inductor::AOTIModelPackageLoader;

// Modules of their own around the same tensors and code.
Module twin_of(const Module& module) {
  Module twin = module.copy();
  for (const auto& child : module.named_children()) twin.setattr(child.name, twin_of(child.value)._ivalue());
  return twin;
}

thread_local bool has_trained_batch_norm = false;

std::unique_ptr<at::ObserverContext> look_for_training(const at::RecordFunction& call) {
  constexpr size_t kRunningMean = 3, kTraining = 5;
  if (std::string_view(call.name()) != "aten::batch_norm" || call.inputs().size() <= kTraining) return nullptr;
  const auto& mean = call.inputs()[kRunningMean];
  has_trained_batch_norm |= call.inputs()[kTraining].toBool() && mean.isTensor() && mean.toTensor().defined();
  return nullptr;
}

}  // namespace

extern "C" {

char* tch_feed_module_share(const Module* module, Module** out) {
  return catching([&] { *out = new Module(*module); });
}

char* tch_feed_module_twin(const Module* module, Module** out) {
  return catching([&] { *out = new Module(twin_of(*module)); });
}

char* tch_feed_module_eval(const Module* module) {
  return catching([&] {
    for (auto part : module->modules()) {
      // A frozen module has no such attribute.
      if (part.hasattr("training")) part.setattr("training", false);
    }
  });
}

char* tch_feed_module_arguments(const Module* module, void* list,
                                void (*each)(void* list, const char* name, const char* type)) {
  return catching([&] {
    const auto& arguments = module->get_method("forward").function().getSchema().arguments();
    for (size_t i = 1; i < arguments.size(); i++) {
      each(list, arguments[i].name().c_str(), arguments[i].type()->annotation_str().c_str());
    }
  });
}

char* tch_feed_module_buffers(const Module* module, void* list,
                              void (*each)(void* list, const char* name, at::Tensor* owned)) {
  return catching([&] {
    for (const auto& buffer : module->named_buffers()) each(list, buffer.name.c_str(), new at::Tensor(buffer.value));
  });
}

// Watches this thread's operations for a batch norm that updates its statistics.
char* tch_feed_watch_start(uint64_t* out) {
  has_trained_batch_norm = false;
  return catching([&] { *out = at::addThreadLocalCallback(at::RecordFunctionCallback(look_for_training).needsInputs(true)); });
}

bool tch_feed_watch_stop(uint64_t watch) {
  free(catching([&] { at::removeCallback(watch); }));
  return has_trained_batch_norm;
}

// `device` is the GPU's number, or -1 for the CPU.
char* tch_feed_package_load(const char* path, int device, Package** out) {
  return catching([&] { *out = new Package(path, "model", /*run_single_threaded=*/false, /*num_runners=*/1, device); });
}

void tch_feed_package_free(Package* package) { delete package; }

char* tch_feed_package_output_spec(Package* package, void* text, void (*take)(void* text, const char* spec)) {
  return catching([&] { take(text, package->get_call_spec().at(1).c_str()); });
}

char* tch_feed_package_run(Package* package, const at::Tensor* const* inputs, size_t count, void* list,
                           void (*each)(void* list, at::Tensor* owned)) {
  return catching([&] {
    std::vector<at::Tensor> tensors;
    for (size_t i = 0; i < count; i++) tensors.push_back(*inputs[i]);
    const c10::OptionalDeviceGuard current(count ? std::optional(tensors[0].device()) : std::nullopt);
    for (const at::Tensor& output : package->run(tensors)) each(list, new at::Tensor(output));
  });
}

// Builds a module from TorchScript source, so that tests need no Python. Unless `inner` is null, it
// becomes the submodule of that name.
char* tch_feed_module_define(const char* source, const Module* inner, Module** out) {
  return catching([&] {
    auto module = std::make_unique<Module>(c10::QualifiedName(inner ? "Outer" : "Defined"));
    module->register_attribute("training", c10::BoolType::get(), true);
    if (inner) module->register_module("inner", *inner);
    module->define(source);
    *out = module.release();
  });
}

}  // extern "C"
