/* Keeps LLVM's static constructors out of the program's start. See startup.c. */
SECTIONS {
    .llvm_constructors : ALIGN(8) {
        llvm_constructors_start = .;
        KEEP(*libLLVM*.a:*(.init_array))
        llvm_constructors_end = .;
    }
} INSERT BEFORE .data;
