// x[:, -1:0], which is empty. It fails through TOSA.
//
// mlirinspect lower examples/slice_negative.mlir
func.func @main(%x: !torch.vtensor<[1,128,2],f32>) -> !torch.vtensor<[1,0,2],f32> {
  %int-1 = torch.constant.int -1
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %slice = torch.aten.slice.Tensor %x, %int1, %int-1, %int0, %int1 : !torch.vtensor<[1,128,2],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[1,0,2],f32>
  return %slice : !torch.vtensor<[1,0,2],f32>
}
