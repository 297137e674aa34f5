// A Python number as a tensor without dimensions. It lowers.
//
// mlirinspect lower examples/scalar_to_tensor.mlir
func.func @main() -> !torch.vtensor<[],si64> {
  %int7 = torch.constant.int 7
  %tensor = torch.prim.NumToTensor.Scalar %int7 : !torch.int -> !torch.vtensor<[],si64>
  return %tensor : !torch.vtensor<[],si64>
}
