#include <dlfcn.h>

#include "cudnn.h"

/* Like cuDNN, this loads its parts at run time. */
size_t cudnnGetVersion(void) { return dlopen("libcudnn_graph.so.9", RTLD_NOW) ? CUDNN_VERSION : 0; }
