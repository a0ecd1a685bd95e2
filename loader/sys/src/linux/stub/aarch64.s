// x19: the parameters. x20: the auxiliary vector. x21: the start to make.
// x22: where the latest file is mapped. x23: where to jump. x24: the page size, less one.
    adr x19, .Lstub
    sub x19, x19, PARAMETERS_SIZE
    mov w0, QUESTION & 0xffff
    movk w0, QUESTION >> 16, lsl 16
    ldp w1, w2, [x19]
    ldp w3, w4, [x19, 8]
    mov x8, 167                         // prctl
    svc 0
    add x9, x0, EALREADY                // zero if the policy is in force

    // The variables follow the arguments, and the auxiliary vector follows the variables.
    ldr x0, [sp]
    add x20, sp, 16
    add x20, x20, x0, lsl 3
.Lnext_variable:
    ldr x1, [x20], 8
    cbz x1, .Lchoose
    cbz x9, .Lnext_variable
    ldrb w2, [x1]
    cmp w2, 0x4c                        // LD_
    b.ne .Lnext_variable
    ldrb w2, [x1, 1]
    cmp w2, 0x44
    b.ne .Lnext_variable
    ldrb w2, [x1, 2]
    cmp w2, 0x5f
    b.ne .Lnext_variable
    mov w2, 1
    strb w2, [x1]
    b .Lnext_variable

.Lchoose:
    mov x0, AT_PAGESZ
    bl .Lfind
    ldr x24, [x1]
    sub x24, x24, 1
    ldr x0, [x19, OWN_ADDRESS]
    sub x22, x19, x0
    add x21, x19, PROGRAM_START
    cbz x9, .Lstart
    adr x1, .Lown_file
    ldr x25, [x19, LOADER_OFFSET]
    bl .Lmap
    add x21, x19, LOADER_START

.Lstart:
    mov x0, AT_PHDR
    bl .Lfind
    ldr x2, [x21, START_PHDR]
    add x2, x2, x22
    str x2, [x1]
    mov x0, AT_PHNUM
    bl .Lfind
    ldr x2, [x21, START_PHNUM]
    str x2, [x1]
    mov x0, AT_ENTRY
    bl .Lfind
    ldr x23, [x21, START_ENTRY]
    add x23, x23, x22
    str x23, [x1]
    ldr x1, [x21, START_INTERPRETER]
    cbz x1, .Ljump
    add x1, x1, x19
    mov x25, 0
    bl .Lmap
    mov x0, AT_BASE
    bl .Lfind
    str x22, [x1]
.Ljump:
    mov x0, 0                           // no function to run at exit
    mov x30, 0
    br x23

// Gives in x1 the address of the auxiliary value of type x0.
.Lfind:
    sub x1, x20, 8
.Lnext_type:
    add x1, x1, 16
    ldur x2, [x1, -8]
    cbz x2, .Lfail
    cmp x2, x0
    b.ne .Lnext_type
    ret

// Maps the position-independent ELF file at offset x25 of the path x1. Sets x22, and x23 to its entry.
// Meanwhile, its head is at sp. x4: the descriptor. x26: a program header. x27: the end of those.
.Lmap:
    mov x28, x30
    sub sp, sp, HEAD_SIZE
    mov x0, AT_FDCWD
    mov x2, 0
    mov x8, 56                          // openat
    svc 0
    mov x4, x0
    mov x1, sp
    mov x2, HEAD_SIZE
    mov x3, x25
    mov x8, 67                          // pread64
    svc 0
    cmp x0, HEAD_SIZE
    b.ne .Lfail
    ldr w0, [sp]
    mov w1, 0x457f
    movk w1, 0x464c, lsl 16
    cmp w0, w1
    b.ne .Lfail
    ldrh w0, [sp, E_TYPE]
    cmp w0, ET_DYN
    b.ne .Lfail
    ldrh w0, [sp, E_PHNUM]
    mov x1, PHDR_SIZE
    mul x27, x0, x1
    ldr x10, [sp, E_PHOFF]
    adds x27, x27, x10
    b.cs .Lfail
    cmp x27, HEAD_SIZE
    b.hi .Lfail
    add x27, sp, x27
    add x10, sp, x10

    // Zeroed memory up to the end of the last segment, over which each is then mapped.
    mov x1, 0
    sub x26, x10, PHDR_SIZE
.Lmeasure:
    bl .Lnext_segment
    b.hs .Lreserve
    ldr x1, [x26, P_VADDR]
    ldr x0, [x26, P_MEMSZ]
    add x1, x1, x0
    b .Lmeasure
.Lreserve:
    mov x0, 0
    mov x2, READ_WRITE
    mov x3, PRIVATE_ANONYMOUS
    mov x5, 0
    bl .Lmmap
    mov x22, x0

    sub x26, x10, PHDR_SIZE
.Lplace:
    bl .Lnext_segment
    b.hs .Lclose
    ldr x11, [x26, P_FILESZ]
    cbz x11, .Lplace
    ldr x0, [x26, P_VADDR]
    and x9, x0, x24                     // from the start of its page
    add x1, x11, x9
    add x0, x0, x22
    sub x0, x0, x9
    ldr x5, [x26, P_OFFSET]
    add x5, x5, x25
    sub x5, x5, x9
    ldr w2, [x26, P_FLAGS]
    and w2, w2, 7
    adr x9, .Lprotections
    ldrb w2, [x9, x2]
    mov x3, PRIVATE_FIXED
    bl .Lmmap
    ldr x9, [x26, P_MEMSZ]
    cmp x9, x11
    b.ls .Lplace
    add x0, x0, x1                      // the rest of its last page is zeros
.Lzero:
    tst x0, x24
    b.eq .Lplace
    strb wzr, [x0], 1
    b .Lzero

.Lclose:
    mov x0, x4
    mov x8, 57                          // close
    svc 0
    ldr x23, [sp, E_ENTRY]
    add x23, x23, x22
    add sp, sp, HEAD_SIZE
    ret x28

// Moves x26 to the next PT_LOAD. The flags say "higher or same" if there is none.
.Lnext_segment:
    add x26, x26, PHDR_SIZE
    cmp x26, x27
    b.hs .Lreturn
    ldr w9, [x26]
    cmp w9, PT_LOAD
    b.ne .Lnext_segment
    cmp x26, x27
.Lreturn:
    ret

.Lmmap:
    mov x8, 222
    svc 0
    tbz x0, 63, .Lreturn
.Lfail:
    mov x0, 2
    adr x1, .Lmessage
    mov x2, MESSAGE_SIZE
    mov x8, 64                          // write
    svc 0
    mov x0, REFUSED
    mov x8, 94                          // exit_group
    svc 0
    brk 0
