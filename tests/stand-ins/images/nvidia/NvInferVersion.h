#define NV_TENSORRT_MAJOR 10 //!< Major version.
#define NV_TENSORRT_MINOR 9 //!< Minor version.
#define NV_TENSORRT_PATCH 0 //!< Patch version.
#define NV_TENSORRT_BUILD 34 //!< Build number.
