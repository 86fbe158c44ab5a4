/* Usage: code-patcher ROUNDS
 * Rewrites a function on one CPU while another calls it, as a kernel does with its own code.
 * Fails if the caller runs an old version after it has heard of the new one. */
#include <cpuid.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <x86intrin.h>

enum {
    NOP = 0x90,
    MOV_TO_EAX = 0xb8,
    RET = 0xc3
};

/* The function returns the aligned word at VALUE_AT. An emulator reads that early, and takes a
 * while over the rest. */
enum {
    VALUE_AT = 4,
    CODE_SIZE = 256
};

static unsigned char *code;
static atomic_uint announced, checked;

static void move_to(size_t cpu) {
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof(set), &set) < 0) {
        perror("this needs two CPUs");
        exit(2);
    }
}

static void *call(void *unused) {
    unsigned (*function)(void);
    unsigned ignored[4];

    memcpy((void *)&function, (void *)&code, sizeof(function));
    move_to(1);
    for (;;) {
        unsigned expected = announced;
        /* A processor sees another's changes to code after a serializing instruction. */
        __get_cpuid(0, &ignored[0], &ignored[1], &ignored[2], &ignored[3]);
        unsigned found = function();
        if (found < expected) {
            printf("version %u ran after %u was written\n", found, expected);
            exit(1);
        }
        checked = expected;
        _mm_pause();
    }
}

int main(int argc, char **argv) {
    unsigned rounds = argc == 2 ? (unsigned)strtoul(argv[1], NULL, 10) : 0;
    pthread_t caller;

    code = mmap(NULL, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
                -1, 0);
    if (!rounds || code == MAP_FAILED)
        return 2;
    atomic_uint *value = (void *)(code + VALUE_AT);
    memset(code, NOP, CODE_SIZE);
    code[VALUE_AT - 1] = MOV_TO_EAX;
    code[CODE_SIZE - 1] = RET;
    *value = 0;
    if (pthread_create(&caller, NULL, call, NULL) != 0)
        return 2;
    move_to(0);

    for (unsigned round = 1; round <= rounds; round++) {
        /* The first write makes an emulator translate again, and the second lands meanwhile. */
        *value = 2 * round - 1;
        for (unsigned i = 0; i < round % 256; i++)
            _mm_pause();
        *value = 2 * round;
        announced = 2 * round;
        while (checked != 2 * round)
            _mm_pause();
    }
    printf("%u rounds\n", rounds);
    return 0;
}
