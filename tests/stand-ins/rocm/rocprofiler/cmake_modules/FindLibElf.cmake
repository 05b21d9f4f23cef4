find_library(LIBELF elf REQUIRED)
set(LibElf_FOUND TRUE)
