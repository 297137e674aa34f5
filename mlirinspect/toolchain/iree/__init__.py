"""IREE's compiler, driven through `iree-compile`. IREE is never loaded into this process."""
