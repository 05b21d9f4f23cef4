#include <stddef.h>

#include "cudnn_version.h"

#ifdef __cplusplus
extern "C"
#endif
size_t cudnnGetVersion(void);
