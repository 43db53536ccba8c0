// d = a @ a. fusion_cutlass.py builds this to see whether CUTLASS works on a machine.
#include <cutlass/gemm/device/gemm.h>

using cutlass::layout::RowMajor;
using Gemm = cutlass::gemm::device::Gemm<float, RowMajor, float, RowMajor, float, RowMajor, float,
                                         cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
                                         cutlass::gemm::GemmShape<64, 64, 16>, cutlass::gemm::GemmShape<32, 32, 16>,
                                         cutlass::gemm::GemmShape<16, 8, 8>>;

extern "C" int square(float* d, const float* a, int side) {
    Gemm::Arguments arguments({side, side, side}, {a, side}, {a, side}, {d, side}, {d, side}, {1.0f, 0.0f});
    return Gemm()(arguments) != cutlass::Status::kSuccess;
}
