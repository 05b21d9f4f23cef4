# Stands in for NVIDIA's cudnn-frontend, which Debian lacks, in a configure that builds nothing.
add_library(cudnn_frontend INTERFACE)
