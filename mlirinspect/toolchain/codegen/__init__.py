"""The steps past the LLVM dialect: LLVM IR, its optimisation, and assembly."""
