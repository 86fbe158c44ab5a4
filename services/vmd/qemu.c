/* The driver for QEMU's microvm machine, with KVM or by emulation.
 *
 * The guest's memory is a file. A boot maps it shared, so that saving writes only the devices'
 * state, and a restore maps the base's file privately. */
#include <inttypes.h>

#include "services/common/daemon.h"
#include "services/common/guest.h"
#include "services/common/storage.h"
#include "services/vmd/engine.h"

static void add_option(Strings *arguments, const char *option, char *value) {
    STRINGS_ADD(arguments, option);
    strings_add(arguments, value);
}

static void add_processor(const VmSpec *spec, Strings *arguments) {
    add_option(arguments, "-smp", text_format("%" PRId64, spec->cpus));
    if (vmm.engine->kvm) {
        STRINGS_ADD(arguments, "-accel", "kvm", "-cpu", "host,vmx=off,svm=off", "-append",
                    (KERNEL_ARGUMENTS " reboot=t"));
        return;
    }
    /* Westmere is x86-64-v2, and its timer keeps running in idle, so the guest needs no PIT. */
    STRINGS_ADD(arguments, "-accel", "tcg,tb-size=128", "-cpu", "Westmere-v1,rdrand=on");
    add_option(arguments, "-append",
               text_format(KERNEL_ARGUMENTS " reboot=t mitigations=off tsc=reliable "
                                            "tsc_early_khz=%" PRIu64,
                           vmm.tsc_khz));
}

static void add_interface(Strings *arguments, const char *tap, const char *mac) {
    add_option(arguments, "-netdev",
               text_format("tap,id=%s,ifname=%s,script=no,downscript=no,vnet_hdr=on", tap, tap));
    add_option(arguments, "-device",
               text_format("virtio-net-device,netdev=%s,mac=%s,guest_announce=off", tap, mac));
}

static void arguments_for(const VmSpec *spec, Strings *arguments) {
    const Settings *settings = &this_daemon.settings;

    STRINGS_ADD(arguments, "qemu", "-name", spec->id, "-nodefaults", "-no-user-config", "-display",
                "none", "-no-reboot", "-L", "/usr/share/qemu", "-L", "/usr/share/seabios",
                "-serial", "stdio", "-qmp", ("unix:" JAIL_MONITOR ",server=on,wait=off"), "-M",
                "microvm,acpi=on,rtc=on,pit=off,memory-backend=ram", "-global",
                "virtio-mmio.force-legacy=false", "-kernel", (JAIL_FILES FILE_KERNEL), "-initrd",
                (JAIL_FILES FILE_INITRD));
    add_processor(spec, arguments);
    add_option(arguments, "-m", text_format("%" PRId64 "M", spec->memory_mib));
    add_option(arguments, "-object",
               text_format("memory-backend-file,id=ram,mem-path=" JAIL_FILES FILE_MEMORY
                           ",size=%" PRId64 "M,share=%s",
                           spec->memory_mib, *spec->base || spec->reboots ? "off" : "on"));
    add_option(arguments, "-drive",
               text_format("if=none,id=disk,file=" JAIL_FILES FILE_DISK
                           ",format=raw,cache=writeback,discard=unmap,file.locking=off,"
                           "file.drop-cache=off,"
                           "throttling.bps-total=%" PRIu64 ",throttling.iops-total=%" PRIu64,
                           settings->vm_disk_rate, settings->vm_disk_iops));
    STRINGS_ADD(arguments, "-device", "virtio-blk-device,drive=disk");
    add_interface(arguments, EGRESS_TAP, EGRESS_GUEST_MAC);
    add_interface(arguments, CONTROL_TAP, CONTROL_GUEST_MAC);
    if (*spec->base)
        STRINGS_ADD(arguments, "-incoming", "defer");
}

static Request *execute(Script *script, const char *command, const char *arguments) {
    return script_add(script,
                      text_format("{\"execute\":\"%s\",\"arguments\":{%s}}\n", command, arguments));
}

static void migrate(Script *script, const char *command) {
    execute(script, "migrate-set-capabilities",
            "\"capabilities\":[{\"capability\":\"x-ignore-shared\",\"state\":true},"
            "{\"capability\":\"events\",\"state\":true}]");
    execute(script, "getfd", "\"fdname\":\"state\"")->passes_state = true;
    execute(script, command, "\"uri\":\"fd:state\"")->awaits_migration = true;
}

static void script_for(Operation operation, const VmSpec *spec, Script *script) {
    execute(script, "qmp_capabilities", "");
    if (operation == OPERATION_SAVE)
        migrate(script, "migrate");
    if (operation == OPERATION_RESTORE)
        migrate(script, "migrate-incoming");
    if (operation == OPERATION_PAUSE)
        execute(script, "stop", "");
    if (operation == OPERATION_RESTORE || operation == OPERATION_RESUME)
        execute(script, "cont", "");
}

static int read_line(const char *line, size_t size, Request *request, Error *error) {
    AUTO_JSON json_object *message = NULL;

    if (json_parse_object(line, size, &message, error) < 0)
        return ERROR_SET(error, "internal", "QEMU's monitor is not speaking QMP");
    if (json_member(message, "error"))
        return ERROR_SET(error, "internal", "QEMU refused: %s",
                         json_string(json_member(message, "error"), "desc"));

    const char *status = streq(json_string(message, "event"), "MIGRATION")
                             ? json_string(json_member(message, "data"), "status")
                             : "";
    if (streq(status, "failed"))
        return ERROR_SET(error, "internal", "QEMU could not transfer the VM's state");
    request->migrated |= streq(status, "completed");
    request->answered |= json_member(message, "return") != NULL;
    return 0;
}

static int read_answer(Buffer *in, Request *request, Error *error) {
    for (const char *end; in->size > 0 && (end = memchr(in->data, '\n', in->size));) {
        size_t size = (size_t)(end - in->data) + 1;
        int r = read_line(in->data, size, request, error);
        if (r < 0)
            return r;
        buffer_consume(in, size);
        if (request->answered && (request->migrated || !request->awaits_migration))
            return 0;
    }
    return -EAGAIN;
}

static const char *const firmware[] = {"/usr/share/qemu", "/usr/share/seabios", NULL};

#define QEMU_DRIVER                                                                                \
    .policy = &policy_qemu, .directories = firmware, .preload = "qemu-preload.so",                 \
    .arguments = arguments_for, .script = script_for, .read_answer = read_answer

const Engine engine_qemu_kvm = {"qemu-kvm", .kvm = true, .overhead = 128 * MIB, QEMU_DRIVER};
const Engine engine_qemu_tcg = {"qemu-tcg", .overhead = 320 * MIB, QEMU_DRIVER};
