// Arrays of bool, with a byte for each element, as the buffers of BOOLEAN tensors, which have a bit.
#include "bool_arrays.h"

#include "captures.h"

namespace bindings {
namespace {

// Element i is bit i % 8 of byte i / 8. A thread of `pack` makes one byte, in both copies. A thread of `unpack` has one
// element, and leaves it alone if its bit is unchanged and it is 0 or 1: it may lie in a gap that another output fills.
constexpr char BIT_KERNELS[] = R"(
.version 7.0
.target sm_50
.address_size 64

.visible .entry pack(.param .u64 bytes, .param .u64 bits, .param .u64 before, .param .u64 elements) {
    .reg .pred %stop;
    .reg .b32 %block, %thread, %packed, %value, %shift;
    .reg .b64 %i, %at, %count, %base, %address;
    mov.u32 %block, %ctaid.x;
    mov.u32 %thread, %tid.x;
    cvt.u64.u32 %i, %thread;
    mad.wide.u32 %i, %block, 256, %i;
    shl.b64 %at, %i, 3;
    ld.param.u64 %count, [elements];
    setp.ge.u64 %stop, %at, %count;
    @%stop ret;
    ld.param.u64 %base, [bytes];
    mov.b32 %packed, 0;
    mov.b32 %shift, 0;
NEXT:
    add.u64 %address, %base, %at;
    ld.u8 %value, [%address];
    min.u32 %value, %value, 1;
    shl.b32 %value, %value, %shift;
    or.b32 %packed, %packed, %value;
    add.u64 %at, %at, 1;
    add.u32 %shift, %shift, 1;
    setp.ge.u64 %stop, %at, %count;
    setp.eq.or.u32 %stop, %shift, 8, %stop;
    @!%stop bra NEXT;
    ld.param.u64 %base, [bits];
    add.u64 %address, %base, %i;
    st.u8 [%address], %packed;
    ld.param.u64 %base, [before];
    add.u64 %address, %base, %i;
    st.u8 [%address], %packed;
    ret;
}

.visible .entry unpack(.param .u64 bytes, .param .u64 bits, .param .u64 before, .param .u64 elements) {
    .reg .pred %stop;
    .reg .b32 %block, %thread, %new, %old, %value, %shift;
    .reg .b64 %i, %at, %count, %address;
    mov.u32 %block, %ctaid.x;
    mov.u32 %thread, %tid.x;
    cvt.u64.u32 %i, %thread;
    mad.wide.u32 %i, %block, 256, %i;
    ld.param.u64 %count, [elements];
    setp.ge.u64 %stop, %i, %count;
    @%stop ret;
    shr.u64 %at, %i, 3;
    and.b32 %shift, %thread, 7;
    ld.param.u64 %address, [bits];
    add.u64 %address, %address, %at;
    ld.u8 %new, [%address];
    bfe.u32 %new, %new, %shift, 1;
    ld.param.u64 %address, [before];
    add.u64 %address, %address, %at;
    ld.u8 %old, [%address];
    bfe.u32 %old, %old, %shift, 1;
    ld.param.u64 %address, [bytes];
    add.u64 %address, %address, %i;
    ld.u8 %value, [%address];
    setp.eq.u32 %stop, %new, %old;
    setp.le.and.u32 %stop, %value, 1, %stop;
    @!%stop st.u8 [%address], %new;
    ret;
}
)";

void launch_bit_kernel(char const* name, int64_t threads, void** parameters, cudaStream_t stream) {
    RelaxedCapture const relaxed;  // The first launch on a GPU loads the kernels.
    static void* const library = [] {
        void* loaded = nullptr;
        check(CUDNN_FRONTEND_DRIVER(cuLibraryLoadData, &loaded, +BIT_KERNELS, nullptr, nullptr, 0U, nullptr, nullptr,
                                    0U));
        return loaded;
    }();
    void* kernel = nullptr;
    check(CUDNN_FRONTEND_DRIVER(cuLibraryGetKernel, &kernel, library, name));
    auto const blocks = static_cast<unsigned>(fe::detail::divide_up(threads, 256));
    check(CUDNN_FRONTEND_DRIVER(cuLaunchKernel, kernel, blocks, 1U, 1U, 256U, 1U, 1U, 0U, stream, parameters, nullptr));
}

int64_t room_for_bits(int64_t elements) { return fe::detail::round_up(fe::detail::divide_up(elements, 8), 256); }

}  // namespace

void BoolArrays::pack(fe::detail::Pointers& addresses, cudaStream_t stream) {
    int64_t total = 0;
    for (Entry const& array : arrays_) total += 2 * room_for_bits(array.elements);
    check(memory_.allocate(total, stream, "cudaMallocAsync for the bits of bool arrays"));
    char* next = memory_.data();
    for (Entry& array : arrays_) {
        addresses[array.position] = array.bits = next;
        array.bits_before = next + room_for_bits(array.elements);
        next += 2 * room_for_bits(array.elements);
        void* parameters[] = {&array.bytes, &array.bits, &array.bits_before, &array.elements};
        launch_bit_kernel("pack", fe::detail::divide_up(array.elements, 8), parameters, stream);
    }
}

void BoolArrays::unpack(fe::detail::Layout const& layout, cudaStream_t stream) const {
    for (Entry array : arrays_) {
        // Some blobs do not list their outputs.
        if (!layout.written.empty() && !fe::detail::contains(layout.written, layout.arguments[array.position].uid))
            continue;
        void* parameters[] = {&array.bytes, &array.bits, &array.bits_before, &array.elements};
        launch_bit_kernel("unpack", array.elements, parameters, stream);
    }
}

}  // namespace bindings
