/* The least that a Landlock-and-seccomp launcher does: the floor under start-up.
 *
 *     floor PATH... -- PROGRAM
 *
 * It grants everything on each PATH, and installs a binary search over 64 ranges of call numbers.
 * A directory's PATH ends in a slash. One that ends in XXXXXX is a template for a new directory.
 * With no argument it only exits. It reads no policy, and is for timing only. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RANGES = 64, WIDTH = 8, FAILED = 125 };

static struct sock_filter code[2 * RANGES];
static unsigned short length;

static void search(unsigned first, unsigned count) {
    unsigned at = length++, half = count / 2;
    if (count == 1) {
        /* The last range holds no call, so every program runs. */
        unsigned action = first == RANGES - 1 ? SECCOMP_RET_ERRNO | 38 : SECCOMP_RET_ALLOW;
        code[at] = (struct sock_filter)BPF_STMT(BPF_RET, action);
        return;
    }
    code[at] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE, (first + half) * WIDTH, 2 * half - 1, 0);
    search(first, half);
    search(first + half, half);
}

int main(int argc, char **argv) {
    if (argc == 1) return 0;
    __u64 every_right = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
    struct landlock_ruleset_attr handled = {.handled_access_fs = every_right};
    int ruleset = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    for (argv++; strcmp(*argv, "--"); argv++) {
        char last = (*argv)[strlen(*argv) - 1];
        if (last == 'X' && !mkdtemp(*argv)) return FAILED;
        __u64 rights = last == '/' || last == 'X' ? every_right : LANDLOCK_ACCESS_FS_READ_DIR - 1;
        struct landlock_path_beneath_attr rule = {rights, open(*argv, O_PATH | O_CLOEXEC)};
        if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0)) return FAILED;
    }
    code[length++] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0);
    search(0, RANGES);
    struct sock_fprog filter = {length, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_landlock_restrict_self, ruleset, 0) ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter))
        return FAILED;
    execv(argv[1], argv + 1);
    return FAILED;
}
