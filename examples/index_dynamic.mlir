// x[:, rows, columns, :] on a dynamic tensor. It fails through TOSA, and lowers through linalg.
//
// mlirinspect lower examples/index_dynamic.mlir
func.func @main(%x: !torch.vtensor<[?,?,?,?],f32>, %rows: !torch.vtensor<[?,1],si64>, %columns: !torch.vtensor<[?],si64>) -> !torch.vtensor<[?,?,?,?],f32> {
  %none = torch.constant.none
  %indices = torch.prim.ListConstruct %none, %rows, %columns, %none : (!torch.none, !torch.vtensor<[?,1],si64>, !torch.vtensor<[?],si64>, !torch.none) -> !torch.list<optional<vtensor>>
  %picked = torch.aten.index.Tensor %x, %indices : !torch.vtensor<[?,?,?,?],f32>, !torch.list<optional<vtensor>> -> !torch.vtensor<[?,?,?,?],f32>
  return %picked : !torch.vtensor<[?,?,?,?],f32>
}
