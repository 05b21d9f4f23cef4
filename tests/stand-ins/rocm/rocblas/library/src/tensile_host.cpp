// The real file names each card whose kernels it can load.
const char *const cards[] = {"gfx1030", "gfx1031", "gfx1032", "gfx1034", "gfx1100"};
