// A provider counts as available if its library, beside this one, loads and finds its SDK working.

#include "date.h"
#include "onnxruntime_c_api.h"

#ifdef REDUCED_OPS_BUILD
#include "op_reduction.generated/operators.h"
#else
#define OPERATORS 200
#endif

// Gives the library a size that depends on its operators.
extern const char OrtKernels[1 + OPERATORS * 10000] = {DATE_PATCHED};

#ifdef _WIN32
#include <windows.h>

#include <string>

static bool Works(const char* provider) {
  char self[MAX_PATH];
  std::string path(self, GetModuleFileNameA(GetModuleHandleA("onnxruntime.dll"), self, MAX_PATH));
  path = path.substr(0, path.rfind('\\')) + "\\onnxruntime_providers_" + provider + ".dll";
  HMODULE library = LoadLibraryA(path.c_str());
  return library && reinterpret_cast<bool (*)()>(GetProcAddress(library, "Works"))();
}
#elif !defined(__ANDROID__)
#include <dlfcn.h>

#include <string>

static bool Works(const char* provider) {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&Works), &self);
  std::string path = self.dli_fname;
  path = path.substr(0, path.rfind('/')) + "/libonnxruntime_providers_" + provider + ".so";
  void* library = dlopen(path.c_str(), RTLD_NOW);
  return library && reinterpret_cast<bool (*)()>(dlsym(library, "Works"))();
}
#endif

static OrtStatus* GetAvailableProviders(char*** names, int* count) {
  static const char* found[8];
  *count = 0;
#ifndef __ANDROID__
  if (Works("tensorrt")) found[(*count)++] = "TensorrtExecutionProvider";
  if (Works("cuda")) found[(*count)++] = "CUDAExecutionProvider";
  if (Works("openvino")) found[(*count)++] = "OpenVINOExecutionProvider";
  if (Works("migraphx")) found[(*count)++] = "MIGraphXExecutionProvider";
#elif defined(USE_NNAPI)
  found[(*count)++] = "NnapiExecutionProvider";
#endif
  found[(*count)++] = "CPUExecutionProvider";
  *names = const_cast<char**>(found);
  return nullptr;
}

const OrtApiBase* OrtGetApiBase() {
  static const OrtApi api{GetAvailableProviders};
  static const OrtApiBase base{[](unsigned) { return &api; }, [] { return ORT_VERSION; }};
  return &base;
}
