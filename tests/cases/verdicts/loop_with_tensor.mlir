func.func @main(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {
  %true = torch.constant.bool true
  %times = torch.constant.int 3
  %0 = torch.prim.Loop %times, %true, init(%x) {
  ^bb0(%i: !torch.int, %carried: !torch.vtensor<[3],f32>):
    %next = torch.aten.tanh %carried : !torch.vtensor<[3],f32> -> !torch.vtensor<[3],f32>
    torch.prim.Loop.condition %true, iter(%next : !torch.vtensor<[3],f32>)
  } : (!torch.int, !torch.bool, !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
  return %0 : !torch.vtensor<[3],f32>
}
