/* The few declarations of ONNX Runtime's C API that the stand-ins use. */
#pragma once

#define ORT_API_VERSION 29

typedef struct OrtStatus OrtStatus;

typedef struct OrtApi {
  OrtStatus* (*GetAvailableProviders)(char*** names, int* count);
} OrtApi;

typedef struct OrtApiBase {
  const OrtApi* (*GetApi)(unsigned version);
  const char* (*GetVersionString)(void);
} OrtApiBase;

#ifdef __cplusplus
extern "C"
#endif
const OrtApiBase* OrtGetApiBase(void);
