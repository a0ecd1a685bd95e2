// The parameters.
.set PARAMETERS_SIZE, 128
.set OWN_ADDRESS, 32
.set LOADER_OFFSET, 40
.set PROGRAM_START, 56
.set LOADER_START, 88
// Within either start.
.set START_PHDR, 0
.set START_PHNUM, 8
.set START_ENTRY, 16
.set START_INTERPRETER, 24

// The confinement marker's prctl, and the filter's answer.
.set QUESTION, 0x53424f58
.set EALREADY, 114

.set AT_PHDR, 3
.set AT_PHNUM, 5
.set AT_PAGESZ, 6
.set AT_BASE, 7
.set AT_ENTRY, 9

// A 64-bit ELF file's headers. Its program headers must lie in the first HEAD_SIZE bytes.
.set HEAD_SIZE, 2048
.set E_TYPE, 16
.set E_ENTRY, 24
.set E_PHOFF, 32
.set E_PHNUM, 56
.set ET_DYN, 3
.set P_FLAGS, 4
.set P_OFFSET, 8
.set P_VADDR, 16
.set P_FILESZ, 32
.set P_MEMSZ, 40
.set PHDR_SIZE, 56
.set PT_LOAD, 1

.set AT_FDCWD, -100
.set READ_WRITE, 3
.set PRIVATE_ANONYMOUS, 0x22
.set PRIVATE_FIXED, 0x12
.set REFUSED, 125
.set MESSAGE_SIZE, 91

.pushsection .sandbox_stub, "ax"
.balign 16
.globl sandbox_stub
.hidden sandbox_stub
sandbox_stub:
.Lstub:
