"""The output of `--mlir-print-ir-after-all` and its kin, as a source."""
