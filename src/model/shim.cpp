// A TorchScript module's signature and mode, which tch does not show.

#include <torch/csrc/jit/api/module.h>

#include "../ffi.h"

namespace {

using torch::jit::Module;

// Modules of their own around the same tensors and code.
Module twin_of(const Module& module) {
  Module twin = module.copy();
  for (const auto& child : module.named_children()) twin.setattr(child.name, twin_of(child.value)._ivalue());
  return twin;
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
