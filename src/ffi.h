// What the C++ shims share. A function of theirs that can fail returns null, or a message for the
// caller to `free`.
#pragma once

#include <c10/util/Exception.h>

#include <cstring>

template <typename Body>
char* catching(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const c10::Error& error) {
    return strdup(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return strdup(error.what());
  } catch (...) {
    return strdup("unknown C++ exception");
  }
}
