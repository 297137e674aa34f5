// A product of int8 matrices, which crashes the compiler on the way to linalg.
//
// mlirinspect lower examples/int8_matmul.mlir --pipeline linalg
func.func @main(%a: !torch.vtensor<[16,32],si8>, %b: !torch.vtensor<[32,8],si8>) -> !torch.vtensor<[16,8],si8> {
  %magnitudes = torch.aten.abs %a : !torch.vtensor<[16,32],si8> -> !torch.vtensor<[16,32],si8>
  %product = torch.aten.mm %magnitudes, %b : !torch.vtensor<[16,32],si8>, !torch.vtensor<[32,8],si8> -> !torch.vtensor<[16,8],si8>
  return %product : !torch.vtensor<[16,8],si8>
}
