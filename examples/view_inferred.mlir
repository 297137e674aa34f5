// x.view(-1, 4), whose first size is inferred. It lowers.
//
// mlirinspect lower examples/view_inferred.mlir
func.func @main(%x: !torch.vtensor<[2,3,4],f32>) -> !torch.vtensor<[6,4],f32> {
  %int-1 = torch.constant.int -1
  %int4 = torch.constant.int 4
  %sizes = torch.prim.ListConstruct %int-1, %int4 : (!torch.int, !torch.int) -> !torch.list<int>
  %view = torch.aten.view %x, %sizes : !torch.vtensor<[2,3,4],f32>, !torch.list<int> -> !torch.vtensor<[6,4],f32>
  return %view : !torch.vtensor<[6,4],f32>
}
