#include <onnxruntime_c_api.h>
#include <stdio.h>

int main(void) {
  char** names;
  int count;
  if (OrtGetApiBase()->GetApi(ORT_API_VERSION)->GetAvailableProviders(&names, &count)) return 1;
  for (int index = 0; index < count; index++) puts(names[index]);
}
