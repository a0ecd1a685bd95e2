// r12: the parameters. rbx: the auxiliary vector. r14: the start to make.
// r13: where the latest file is mapped. r15: where to jump.
    endbr64
    lea r12, [rip + .Lstub - PARAMETERS_SIZE]
    mov edi, QUESTION
    mov esi, [r12]
    mov edx, [r12 + 4]
    mov r10d, [r12 + 8]
    mov r8d, [r12 + 12]
    mov eax, 157                        // prctl
    syscall
    add rax, EALREADY                   // zero if the policy is in force

    // The variables follow the arguments, and the auxiliary vector follows the variables.
    mov rcx, [rsp]
    lea rbx, [rsp + 8 * rcx + 16]
.Lnext_variable:
    mov rsi, [rbx]
    add rbx, 8
    test rsi, rsi
    jz .Lchoose
    test rax, rax
    jz .Lnext_variable
    cmp byte ptr [rsi], 0x4c            // LD_
    jne .Lnext_variable
    cmp byte ptr [rsi + 1], 0x44
    jne .Lnext_variable
    cmp byte ptr [rsi + 2], 0x5f
    jne .Lnext_variable
    mov byte ptr [rsi], 1
    jmp .Lnext_variable

.Lchoose:
    mov r13, r12
    sub r13, [r12 + OWN_ADDRESS]
    lea r14, [r12 + PROGRAM_START]
    test rax, rax
    jz .Lstart
    lea rsi, [rip + .Lown_file]
    mov rbp, [r12 + LOADER_OFFSET]
    call .Lmap
    lea r14, [r12 + LOADER_START]

.Lstart:
    mov edi, AT_PHDR
    call .Lfind
    mov rcx, [r14 + START_PHDR]
    add rcx, r13
    mov [rax], rcx
    mov edi, AT_PHNUM
    call .Lfind
    mov rcx, [r14 + START_PHNUM]
    mov [rax], rcx
    mov edi, AT_ENTRY
    call .Lfind
    mov r15, [r14 + START_ENTRY]
    add r15, r13
    mov [rax], r15
    mov rsi, [r14 + START_INTERPRETER]
    test rsi, rsi
    jz .Ljump
    add rsi, r12
    xor ebp, ebp
    call .Lmap
    mov edi, AT_BASE
    call .Lfind
    mov [rax], r13
.Ljump:
    xor edx, edx                        // no function to run at exit
    xor ebp, ebp
    jmp r15

// Gives in rax the address of the auxiliary value of type rdi.
.Lfind:
    lea rax, [rbx - 8]
.Lnext_type:
    add rax, 16
    cmp qword ptr [rax - 8], 0
    je .Lfail
    cmp [rax - 8], rdi
    jne .Lnext_type
    ret

// Maps the position-independent ELF file at offset rbp of the path rsi. Sets r13, and r15 to its entry.
// Meanwhile, its head is at rsp. r8: the descriptor. rbx: a program header. r15: the end of those.
.Lmap:
    push rbx
    sub rsp, HEAD_SIZE
    mov edi, AT_FDCWD
    xor edx, edx
    mov eax, 257                        // openat
    syscall
    mov r8, rax
    mov rdi, rax
    mov rsi, rsp
    mov edx, HEAD_SIZE
    mov r10, rbp
    mov eax, 17                         // pread64
    syscall
    cmp rax, HEAD_SIZE
    jne .Lfail
    cmp dword ptr [rsp], 0x464c457f
    jne .Lfail
    cmp word ptr [rsp + E_TYPE], ET_DYN
    jne .Lfail
    movzx eax, word ptr [rsp + E_PHNUM]
    imul r15, rax, PHDR_SIZE
    add r15, [rsp + E_PHOFF]
    jc .Lfail
    cmp r15, HEAD_SIZE
    ja .Lfail
    add r15, rsp

    // Zeroed memory up to the end of the last segment, over which each is then mapped.
    xor esi, esi
    mov rbx, [rsp + E_PHOFF]
    lea rbx, [rsp + rbx - PHDR_SIZE]
.Lmeasure:
    call .Lnext_segment
    jae .Lreserve
    mov rsi, [rbx + P_VADDR]
    add rsi, [rbx + P_MEMSZ]
    jmp .Lmeasure
.Lreserve:
    xor edi, edi
    mov edx, READ_WRITE
    mov r10d, PRIVATE_ANONYMOUS
    xor r9d, r9d
    call .Lmmap
    mov r13, rax

    mov rbx, [rsp + E_PHOFF]
    lea rbx, [rsp + rbx - PHDR_SIZE]
.Lplace:
    call .Lnext_segment
    jae .Lclose
    mov rsi, [rbx + P_FILESZ]
    test rsi, rsi
    jz .Lplace
    mov rdi, [rbx + P_VADDR]
    mov ecx, edi
    and ecx, 4095                       // from the start of its page
    add rsi, rcx
    add rdi, r13
    sub rdi, rcx
    mov r9, [rbx + P_OFFSET]
    add r9, rbp
    sub r9, rcx
    mov edx, [rbx + P_FLAGS]
    and edx, 7
    lea rax, [rip + .Lprotections]
    movzx edx, byte ptr [rax + rdx]
    mov r10d, PRIVATE_FIXED
    call .Lmmap
    mov rax, [rbx + P_MEMSZ]
    cmp rax, [rbx + P_FILESZ]
    jbe .Lplace
    add rdi, rsi                        // the rest of its last page is zeros
    mov ecx, edi
    neg ecx
    and ecx, 4095
    xor eax, eax
    rep stosb
    jmp .Lplace

.Lclose:
    mov rdi, r8
    mov eax, 3                          // close
    syscall
    mov r15, [rsp + E_ENTRY]
    add r15, r13
    add rsp, HEAD_SIZE
    pop rbx
    ret

// Moves rbx to the next PT_LOAD. The flags say "above or equal" if there is none.
.Lnext_segment:
    add rbx, PHDR_SIZE
    cmp rbx, r15
    jae .Lreturn
    cmp dword ptr [rbx], PT_LOAD
    jne .Lnext_segment
    stc
.Lreturn:
    ret

.Lmmap:
    mov eax, 9
    syscall
    test rax, rax
    jns .Lreturn
.Lfail:
    mov edi, 2
    lea rsi, [rip + .Lmessage]
    mov edx, MESSAGE_SIZE
    mov eax, 1                          // write
    syscall
    mov edi, REFUSED
    mov eax, 231                        // exit_group
    syscall
    ud2
