/* A library that only has to be found. */
int nvidia_part(void) { return 1; }
