#ifdef __cplusplus
extern "C"
#endif
const char *migraphx_target(void);
