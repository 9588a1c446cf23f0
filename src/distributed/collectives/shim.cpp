// c10d's Gloo back end, and what else of a tensor the collectives need. It touches no type of Gloo's own,
// because the headers are of another version than libtorch's.
#include <ATen/core/Tensor.h>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "../quiet.h"

using c10d::ProcessGroupGloo;
using std::chrono::milliseconds;

extern "C" {

// It listens at `host`, or if that is null where libtorch would.
char* tch_feed_gloo_new(c10d::TCPStore* store, const char* prefix, const char* host, int rank, int world,
                        int64_t timeout_ms, ProcessGroupGloo** out) {
  return quietly([&] {
    const milliseconds timeout(timeout_ms);
    auto options = host ? ProcessGroupGloo::Options::create(timeout) : ProcessGroupGloo::Options::create_default(timeout);
    if (host) options->devices.push_back(ProcessGroupGloo::createDeviceForHostname(host));
    auto keys = c10::make_intrusive<c10d::PrefixStore>(prefix, c10::intrusive_ptr<c10d::TCPStore>::reclaim_copy(store));
    *out = c10::make_intrusive<ProcessGroupGloo>(keys, rank, world, options).release();
  });
}

void tch_feed_gloo_free(ProcessGroupGloo* group) { c10::intrusive_ptr<ProcessGroupGloo>::reclaim(group); }

char* tch_feed_gloo_all_reduce(ProcessGroupGloo* group, const at::Tensor* tensor, int operation, c10d::Work** out) {
  return catching([&] {
    std::vector tensors{*tensor};
    c10d::AllreduceOptions options;
    options.reduceOp = c10d::ReduceOp::RedOpType(operation);
    *out = group->allreduce(tensors, options).release();
  });
}

char* tch_feed_gloo_broadcast(ProcessGroupGloo* group, const at::Tensor* tensor, int from, c10d::Work** out) {
  return catching([&] {
    std::vector tensors{*tensor};
    c10d::BroadcastOptions options;
    options.rootRank = from;
    *out = group->broadcast(tensors, options).release();
  });
}

// Waits for at most so long. c10d tells of a wait that ran out only by throwing.
char* tch_feed_work_wait(c10d::Work* work, int64_t timeout_ms, bool* is_done) {
  free(catching([&] { work->wait(milliseconds(timeout_ms)); }));
  *is_done = work->isCompleted();
  return catching([&] {
    if (*is_done) work->wait();
  });
}

void tch_feed_work_free(c10d::Work* work) { c10::intrusive_ptr<c10d::Work>::reclaim(work); }

char* tch_feed_set_gradient(const at::Tensor* parameter, const at::Tensor* gradient) {
  return catching([&] { parameter->mutable_grad() = *gradient; });
}

}  // extern "C"
