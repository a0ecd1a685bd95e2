.Lown_file:
    .asciz "/proc/self/exe"
.Lmessage:
    .ascii "sandbox-load: cannot start: /proc/self/exe or the dynamic linker cannot be read and mapped\n"
// The mmap protection for each value of a segment's flags.
.Lprotections:
    .byte 0, 4, 2, 6, 1, 5, 3, 7
.popsection
