/* Chooses an engine that really boots on this host. */
#pragma once

#include "services/common/settings.h"

#define ENGINE_FIRECRACKER "firecracker"
#define ENGINE_QEMU_KVM "qemu-kvm"
#define ENGINE_EMULATION "qemu-tcg"

#define FIRECRACKER_REMEDY                                                                         \
    "download Firecracker 1.16 or later from "                                                     \
    "https://github.com/firecracker-microvm/firecracker/releases, and install its binary as "      \
    "/usr/local/bin/firecracker or name it in vm.firecracker"

typedef struct Engine {
    const char *name;
    char reason[512];
} Engine;

/* The kernel is what the probe boots. With NULL there is no probe, and where one is needed and no
 * earlier result is known, this fails with the code "unavailable". */
int engine_choose(const Settings *settings, const char *kernel, Engine *ret, Error *error);

/* Whether the kernel prints its banner under KVM. A /dev/kvm that opens may still hang every guest.
 * The result holds until the host reboots. A NULL kernel is as above. */
int kvm_probe(const char *vmm, bool is_qemu, const char *kernel, bool *ret, Error *error);
#define KVM_PROBE_CACHE "kvm-probe"
