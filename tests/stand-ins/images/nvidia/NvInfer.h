#include "NvInferVersion.h"

#ifdef __cplusplus
extern "C"
#endif
int getInferLibVersion(void);
