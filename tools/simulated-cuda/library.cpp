// The simulator as one unit, because each unit would spend ten seconds on libtorch's headers.
// `start.cpp` comes last, since it uses the state of the others.

#include "copies.cpp"
#include "device_memory.cpp"
#include "devices.cpp"
#include "kernels.cpp"
#include "nccl.cpp"
#include "operations.cpp"
#include "order.cpp"
#include "pinned_memory.cpp"
#include "report.cpp"
#include "streams.cpp"
#include "tensors.cpp"

#include "start.cpp"
