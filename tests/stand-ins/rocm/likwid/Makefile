# Takes LIKWID's settings and ROCm's headers as LIKWID does, and builds in a second.
PREFIX = /usr/local
ACCESSMODE = accessdaemon
ROCM_INTERFACE = false
INSTALL_CHOWN = -g root -o root

flags = -DACCESSMODE='"$(ACCESSMODE)"' -D__HIP_PLATFORM_AMD__ -I$(ROCM_HOME)/include/rocprofiler
ifeq ($(ROCM_INTERFACE),true)
flags += -DLIKWID_WITH_ROCMON
endif

all:
	perl -MFile::Copy -e 1
	gcc $(flags) -shared -fPIC likwid.c -o liblikwid.so
	gcc $(flags) likwid.c -o likwid-topology

install:
	install -D liblikwid.so $(PREFIX)/lib/liblikwid.so
	install -D likwid-topology $(PREFIX)/bin/likwid-topology
ifeq ($(ACCESSMODE),accessdaemon)
	install -D -m 4755 $(INSTALL_CHOWN) likwid-topology $(PREFIX)/sbin/likwid-accessD
endif
