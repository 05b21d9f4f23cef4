/* The names of rocprofiler's first API that LIKWID uses. */
#pragma once
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_aqlprofile.h>

enum {
    ROCPROFILER_DATA_KIND_UNINIT,
    ROCPROFILER_DATA_KIND_INT32,
    ROCPROFILER_DATA_KIND_INT64,
    ROCPROFILER_DATA_KIND_FLOAT,
    ROCPROFILER_DATA_KIND_DOUBLE,
    ROCPROFILER_DATA_KIND_BYTES,
};
enum { ROCPROFILER_FEATURE_KIND_METRIC };
enum { ROCPROFILER_MODE_STANDALONE = 1, ROCPROFILER_MODE_CREATEQUEUE = 2, ROCPROFILER_MODE_SINGLEGROUP = 4 };

typedef void rocprofiler_t;
typedef enum { ROCPROFILER_INFO_KIND_METRIC } rocprofiler_info_kind_t;
typedef struct { unsigned queue_depth; } rocprofiler_properties_t;

typedef struct {
    int kind;
    union { uint32_t result_int32; uint64_t result_int64; float result_float; double result_double; };
} rocprofiler_data_t;

typedef struct {
    int kind;
    const char *name;
    rocprofiler_data_t data;
} rocprofiler_feature_t;

typedef struct {
    rocprofiler_info_kind_t kind;
    struct { const char *name, *expr, *description, *block_name; unsigned instances, block_counters; } metric;
} rocprofiler_info_data_t;

hsa_status_t rocprofiler_error_string(const char **text);
