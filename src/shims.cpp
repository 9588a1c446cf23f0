// The C++ that every build needs, as one unit, since reading libtorch's headers takes most of its time.

#include "device/shim.cpp"
#include "distributed/shim.cpp"
#include "model/shim.cpp"
#include "model/torchvision.cpp"
#include "training/shim.cpp"
