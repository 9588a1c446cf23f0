#include "copies.h"

#include "device_memory.h"
#include "pinned_memory.h"
#include "report.h"
#include "streams.h"
#include "tensors.h"

namespace simulated {

using at::Tensor;

// Between two devices, torch makes their current streams wait for each other before and after.
static void copy_on_device(const Tensor& to, const Tensor& from) {
  const Queue source = current_queue(from.device());
  const Queue target = current_queue(to.device());
  clock_of(source).join(clock_of(target));
  enqueue(source);
  count("kernels", "copy_");
  host_view(to, source, "copy_", true).copy_(host_view(from, source, "copy_", false));
  clock_of(target).join(clock_of(source));
}

static void use_pinned(PinnedBlock& block, const Tensor& host, Queue queue, const std::string& name, bool writes) {
  const char* data = static_cast<const char*>(host.const_data_ptr());
  note_access(block.unfinished, queue, name, writes, span_of(host, data - block.start));
  // The host allocator knows a block by the tensor's context, or else by its first byte.
  const bool is_known = host.storage().data_ptr().get_context() == block.start || data == block.start;
  if (is_known) block.recorded.insert(queue);
}

static void transfer(const Tensor& to, const Tensor& from, bool non_blocking) {
  const bool up = to.is_cuda();
  const Tensor& device = up ? to : from;
  const Tensor& host = up ? from : to;
  const std::string name = up ? "upload" : "download";
  const Queue queue = current_queue(device.device());
  enqueue(queue);
  count(name + "s");
  count(name + "ed bytes", host.nbytes());

  PinnedBlock* pinned = find_pinned(host.const_data_ptr());
  // A host tensor with gaps goes through a pageable temporary.
  const bool direct = pinned && host.is_non_overlapping_and_dense();
  if (direct) {
    use_pinned(*pinned, host, queue, name, !up);
    pinned->unprotect();
  }
  const Tensor view = host_view(device, queue, name, up);
  up ? view.copy_(host) : host.copy_(view);
  if (direct) pinned->protect();

  if (!non_blocking || (!direct && !up)) {
    host_waits(queue, "blocking " + name);
  } else if (!direct) {
    count("uploads: non-blocking but pageable, so they may stall the host");
  }
}

Tensor& copy(Tensor& to, const Tensor& from, bool non_blocking) {
  const c10::impl::ExcludeDispatchKeyGuard no_autograd(c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  Lock lock;
  if (to.numel() == 0 || to.is_same(from)) return to;
  if (to.is_cuda() && from.is_cuda()) {
    copy_on_device(to, from);
  } else {
    transfer(to, from, non_blocking);
  }
  return to;
}

}  // namespace simulated
