// Streams, events and device guards, as c10's device-generic interface has them.
#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "devices.h"

namespace simulated {

const c10::impl::DeviceGuardImplInterface& guard();

// The host blocks until a stream has finished.
void host_waits(Queue queue, const std::string& cause);

// The stream that a `cudaStream_t` stands for.
Queue queue_of_native(const void* stream);

}  // namespace simulated
