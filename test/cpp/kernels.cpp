// Our own kernels, run thread by thread on the CPU in buffers of the exact size, so that ASan sees any stray access.
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <catch2/catch_approx.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <numeric>
#include <random>

#include "support.h"

namespace on_cpu {

struct Place {
    int x = 0;
};
inline Place threadIdx, blockDim{256};

inline float from_half(unsigned short bits) { return __half2float(__half(__half_raw{bits})); }
inline unsigned short to_half(float x) { return __half_raw(__float2half(x)).x; }

inline unsigned to_fp8(float x, int exponent) {
    return __nv_cvt_float_to_fp8(x, __NV_SATFINITE, exponent == 4 ? __NV_E4M3 : __NV_E5M2);
}

template <class To, class From>
To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

// NOLINTBEGIN
struct alignas(16) ulonglong2 {
    unsigned long long x, y;
};
inline ulonglong2 make_ulonglong2(unsigned long long x, unsigned long long y) { return {x, y}; }
inline float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
inline unsigned __float_as_uint(float x) { return same_bits<unsigned>(x); }
inline void __syncthreads() {}
inline void atomicMax(unsigned* at, unsigned x) { *at = std::max(*at, x); }
#undef __shared__
#define __shared__ static
#define UNROLLED
#define CUDNN_FRONTEND_DEVICE_CODE(...) __VA_ARGS__
#include "cudnn_frontend/kernel/device.inc"
#undef CUDNN_FRONTEND_DEVICE_CODE
// NOLINTEND

using support::Dims, support::Tensor, support::Type;
namespace fe = cudnn_frontend;
using fe::detail::Errand;
namespace errands = fe::detail::errands;

/// A tensor with its memory.
template <class Element>
struct Array {
    Tensor tensor = fe::detail::make_tensor();
    std::vector<Element> values;

    Array(Type type, Dims const& dims, Dims strides = {}) {
        if (strides.empty()) strides = fe::detail::row_major(dims);
        tensor->set_dim(dims).set_stride(strides).set_data_type(type);
        values.assign(static_cast<size_t>(fe::detail::span(dims, strides)), static_cast<Element>(-1));
    }

    Array& counting() { return std::iota(values.begin(), values.end(), Element{1}), *this; }

    Element& at(Dims const& index) {
        Dims const strides = tensor->get_stride();
        return values.at(static_cast<size_t>(std::inner_product(index.begin(), index.end(), strides.begin(), 0L)));
    }

    char* address() { return reinterpret_cast<char*>(values.data()); }
};

inline Array<int> column(std::vector<int> const& values) {
    Array<int> made(Type::INT32, {static_cast<int64_t>(values.size()), 1, 1, 1});
    made.values = values;
    return made;
}

/// Threads that meet run twice, so that the second time each sees what the others shared.
inline void run(Errand const& errand, std::vector<char*> pointers) {
    std::map<std::string, void (*)(char* const*, i64 const*, Grid)> const kernels{
        {"copy", copy},       {"convert", convert},   {"write", write},
        {"rows", rows},       {"offsets", offsets},   {"lengths", lengths},
        {"one_key", one_key}, {"pages", pages},       {"sign", sign},
        {"product", product}, {"quotient", quotient}, {"rescale", rescale},
        {"softmax", softmax}, {"sink", sink},         {"together<rows,offsets>", together<rows, offsets>}};
    auto const kernel = kernels.at(errand.kernel);
    bool const meet = errand.kernel == "sink" || errand.kernel.find("offsets") != std::string::npos;
    std::vector<i64> words(errand.words.begin(), errand.words.end());
    pointers.resize(std::max<size_t>(8, errand.operands.size()));
    for (i64 block = 0; block < errand.blocks; ++block) {
        for (int i = 0; i < (meet ? 2 : 1) * blockDim.x; ++i)
            threadIdx.x = i % blockDim.x, kernel(pointers.data(), words.data(), {block, errand.blocks});
    }
}

template <class Visit>
void for_each_index(Dims const& dims, Visit visit) {
    for (int64_t flat = 0; flat < fe::detail::volume(dims); ++flat) {
        Dims index = dims;
        int64_t rest = flat;
        for (size_t axis = dims.size(); axis-- > 0; rest /= dims[axis]) index[axis] = rest % dims[axis];
        visit(index);
    }
}

TEST_CASE("the copy kernel moves each element between any layouts, and leaves the gaps", "[kernels]") {
    std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    auto const pick = [&](Dims const& choices) { return choices[random() % choices.size()]; };
    auto const scattered = [&](Dims const& dims) {
        Dims order(dims.size()), strides = order;
        std::iota(order.rbegin(), order.rend(), 0);
        if (random() % 2) std::shuffle(order.begin(), order.end(), random);
        int64_t step = pick({1, 1, 1, 2});
        for (int64_t axis : order) {
            strides[static_cast<size_t>(axis)] = step;
            step *= dims[static_cast<size_t>(axis)] + pick({0, 0, 1, 8});
        }
        return strides;
    };
    for (int trial = 0; trial < 60; ++trial) {
        Dims dims(static_cast<size_t>(pick({1, 2, 3, 4}))), source_dims;
        for (int64_t& dim : dims) dim = pick({1, 2, 3, 8}), source_dims.push_back(pick({dim, dim, dim, 1}));
        Array<short> to(Type::HALF, dims, scattered(dims)), from(Type::HALF, source_dims, scattered(source_dims));
        Array<short> expected = to;
        from.counting();
        for_each_index(dims, [&](Dims const& index) {
            Dims source = index;
            for (size_t axis = 0; axis < dims.size(); ++axis) source[axis] %= source_dims[axis];
            expected.at(index) = from.at(source);
        });
        run(errands::copy(to.tensor, from.tensor), {to.address(), from.address()});
        REQUIRE(to.values == expected.values);
        for_each_index(dims, [&](Dims const& index) { expected.at(index) = 0; });
        run(errands::fill(to.tensor, 0), {to.address()});
        REQUIRE(to.values == expected.values);
    }
}

TEST_CASE("the convert kernel casts, sums and takes tanh", "[kernels]") {
    Array<float> from(Type::FLOAT, {2, 2, 3});
    Array<unsigned short> sums(Type::HALF, {2, 1, 1}), brains(Type::BFLOAT16, {2, 2, 3});
    run(errands::convert(sums.tensor, from.counting().tensor), {sums.address(), from.address()});
    CHECK((from_half(sums.values[0]) == 21 && from_half(sums.values[1]) == 57));

    from.values[0] = 1e30F;
    from.values[1] = -0.5F;
    run(errands::convert(brains.tensor, from.tensor, errands::TANH), {brains.address(), from.address()});
    CHECK((brains.values[0] == 0x3F80 && brains.values[1] == 0xBEED));

    Array<unsigned char> bits(Type::BOOLEAN, {2, 2, 3});
    bits.values = {0b10000001, 0b1010};
    run(errands::copy(from.tensor, bits.tensor), {from.address(), bits.address()});
    CHECK(from.values == std::vector<float>{1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 1});
}

TEST_CASE("the rows kernel pads a ragged tensor with zeros up to its tile", "[kernels]") {
    int64_t const width = GENERATE(5, 8);
    Array<int> lengths = column({3, 0, 5}), starts = column({0, 6, 6, 16});
    Array<short> from(Type::HALF, {3, 2, 6, width}, {12 * width, width, 2 * width, 1}), to(Type::HALF, {3, 2, 6, 8});
    from.tensor->set_ragged_offset(starts.tensor).set_ragged_offset_multiplier(width);
    from.values.resize(static_cast<size_t>(16 * width));
    from.counting().values.shrink_to_fit();
    run(errands::rows(to.tensor, from.tensor, {lengths.tensor}, 4),
        {to.address(), from.address(), nullptr, starts.address(), lengths.address()});
    for_each_index({3, 2, 6, 8}, [&](Dims const& i) {
        int64_t const length = lengths.at({i[0]}), own = (starts.at({i[0]}) + 2 * i[2] + i[1]) * width + i[3] + 1;
        REQUIRE(to.at(i) == (i[2] >= fe::detail::round_up(std::max(length, 1L), 4) ? -1
                             : i[2] < length && i[3] < width                       ? own
                                                                                   : 0));
    });
}

TEST_CASE("the rows kernel copies long sequences, with more columns than threads and with fewer", "[kernels]") {
    int64_t const heads = GENERATE(3, 40);
    Dims const dims{2, heads, heads == 3 ? 150 : 11, 64};
    Array<int> lengths = column({static_cast<int>(dims[2]) - 2, 5});
    Array<short> from(Type::HALF, dims, {dims[2] * heads * 64, 64, heads * 64, 1}), to(Type::HALF, dims);
    Errand errand = errands::rows(to.tensor, from.counting().tensor, {lengths.tensor}, INT32_MAX);
    errand.blocks = errand.words[3] = 1;
    run(errand, {to.address(), from.address(), nullptr, nullptr, lengths.address()});
    int wrong = 0;
    for_each_index(dims, [&](Dims const& i) { wrong += to.at(i) != (i[2] < lengths.at({i[0]}) ? from.at(i) : 0); });
    CHECK(wrong == 0);
}

TEST_CASE("errands share a launch unless one needs the other", "[kernels]") {
    Array<int> lengths = column({3, 1}), starts = column({9, 9, 9});
    Array<short> first(Type::HALF, {2, 2, 4, 8}), second = {Type::HALF, {2, 1, 300, 64}},
                                                  last(Type::HALF, {2, 2, 4, 8});
    fe::detail::Settings const settings;
    fe::detail::Expansion expansion(settings, {});
    Errand const clear = errands::clear_padding(first.tensor, {lengths.tensor});
    Tensor const view = expansion.alias(first.tensor, {2, 2, 4, 8}, {64, 32, 8, 1});
    auto const launches =
        errands::merged({clear, errands::copy(last.tensor, view), errands::offsets(starts.tensor, second.tensor),
                         errands::offsets(column({0}).tensor, last.tensor), errands::fill(lengths.tensor, 0)},
                        expansion);
    REQUIRE(launches.size() == 3);
    CHECK(launches[0].kernel == "together<rows,offsets>");
    CHECK(launches[1].kernel == "together<copy>");
    CHECK(launches[2].kernel == "offsets");
    CHECK(errands::merged(std::vector<Errand>(3, clear), expansion).size() == 3);

    Array<short> third(Type::HALF, {2, 1, 300, 64});
    auto const shared = errands::merged(
        {errands::clear_padding(third.tensor, {lengths.tensor}), errands::offsets(starts.tensor, second.tensor), clear},
        expansion);
    REQUIRE(shared.size() == 1);
    std::vector<char*> pointers(32);
    pointers[0] = third.address(), pointers[8] = starts.address(), pointers[16] = first.address();
    pointers[4] = pointers[20] = lengths.address();
    run(shared[0], pointers);
    CHECK(starts.values == std::vector<int>{0, 19200, 38400});
    for (Array<short>* cleared : {&first, &third}) {
        int wrong = 0;
        for_each_index(cleared->tensor->get_dim(),
                       [&](Dims const& i) { wrong += cleared->at(i) != (i[2] < lengths.at({i[0]}) ? -1 : 0); });
        CHECK(wrong == 0);
    }
    // An override of the third errand's batch size reaches its own word.
    CHECK(Dims(shared[0].taken.end() - static_cast<int64_t>(clear.taken.size()), shared[0].taken.end())[0] ==
          12 + 2 * 32 + 8);
}

TEST_CASE("the rows kernel fills only the sequences that are empty on the other side", "[kernels]") {
    Array<int> queries = column({2, 3, 1}), sums_of_keys = column({0, 4, 4, 9});
    Array<float> stats(Type::FLOAT, {3, 2, 4, 1});
    run(errands::rows(stats.tensor, nullptr, {queries.tensor}, 1, {sums_of_keys.tensor, true}, errands::MINUS_INFINITY),
        {stats.address(), nullptr, nullptr, nullptr, queries.address(), sums_of_keys.address()});
    for_each_index({3, 2, 4, 1},
                   [&](Dims const& i) { REQUIRE(stats.at(i) == (i[0] == 1 && i[2] < 3 ? -INFINITY : -1)); });
}

TEST_CASE("the rows kernel clears the padding and nothing else", "[kernels]") {
    Array<int> lengths = column({2, 0, 4});
    Array<short> gradient(Type::HALF, {3, 2, 4, 8});
    run(errands::clear_padding(gradient.tensor, {lengths.tensor}),
        {gradient.address(), nullptr, nullptr, nullptr, lengths.address()});
    for_each_index({3, 2, 4, 8},
                   [&](Dims const& i) { REQUIRE(gradient.at(i) == (i[2] < lengths.at({i[0]}) ? -1 : 0)); });
}

TEST_CASE("the rows kernel clears a sequence with no keys along with the padding", "[kernels]") {
    Array<int> queries = column({2, 3, 4}), keys = column({5, 0, 1});
    Array<short> o(Type::HALF, {3, 2, 4, 8});
    run(errands::clear_padding(o.tensor, {queries.tensor}, {keys.tensor}),
        {o.address(), nullptr, nullptr, nullptr, queries.address(), keys.address()});
    for_each_index({3, 2, 4, 8},
                   [&](Dims const& i) { REQUIRE(o.at(i) == (i[0] != 1 && i[2] < queries.at({i[0]}) ? -1 : 0)); });
}

TEST_CASE("the sign kernel takes a 0 out of the scale, and keeps the rest", "[kernels]") {
    float scale = GENERATE(0.0F, -2.0F, 3.0F), rest = 9;
    Array<int> words = column({5, 6, 7});
    run(errands::begin("sign", {}, {2, 0, 0}, 1),
        {words.address(), reinterpret_cast<char*>(&scale), reinterpret_cast<char*>(&rest)});
    CHECK(rest == (scale == 0 ? 1 : scale));
    CHECK(words.values == (scale == 0 ? std::vector<int>{0, 0, 7} : std::vector<int>{5, 6, 7}));
}

TEST_CASE("the kernels for columns give offsets and lengths", "[kernels]") {
    int const batch = GENERATE(1, 255, 256, 700);
    Array<short> model(Type::HALF, {batch, 1, 5, 8});
    Array<int> given = column(std::vector<int>(static_cast<size_t>(batch))), queries = given, keys = given;
    Array<int64_t> starts(Type::INT64, {batch + 1, 1, 1, 1});
    for (int i = 0; i < batch; ++i) given.at({i}) = i % 6;

    run(errands::offsets(starts.tensor, model.tensor), {starts.address()});
    for (int i = 0; i <= batch; ++i) REQUIRE(starts.at({i}) == 40L * i);
    run(errands::offsets(starts.tensor, model.tensor, {given.tensor}), {starts.address(), given.address()});
    CHECK(starts.at({0}) == 0);
    for (int i = 0; i < batch; ++i) REQUIRE(starts.at({i + 1}) - starts.at({i}) == 8L * (i % 6));

    Array<int> full = given;
    run(errands::lengths(full.tensor, 5, model.tensor), {full.address()});
    run(errands::one_key(queries.tensor, keys.tensor, {full.tensor}, {given.tensor}, model.tensor),
        {queries.address(), keys.address(), full.address(), given.address()});
    for (int i = 0; i < batch; ++i) REQUIRE((queries.at({i}) == (i % 6 ? 5 : 0) && keys.at({i}) == std::max(i % 6, 1)));
}

TEST_CASE("the write kernel stores the bytes that travel with it", "[kernels]") {
    Array<int> from = column({-7, 8, 9}), to = column({0, 0, 0});
    run(errands::write(to.tensor, std::string(from.address(), 12)), {to.address()});
    CHECK(to.values == from.values);
}

TEST_CASE("the pages kernel gives a table whose pages hold zeros beyond each length", "[kernels]") {
    bool const is_near = GENERATE(true, false);
    constexpr int64_t PAGE = 64, PAGES = 9;  // Two heads, four keys and a width of 8.
    Array<short> memory(Type::HALF, {2 * PAGES, 2, 4, 8}), container(Type::HALF, {PAGES, 2, 4, 8});
    Array<int> keys = column({6, 0, 12}), table(Type::INT32, {3, 1, 3, 1}), moved = table;
    table.values = {4, 7, 9999, -9999, 9999, 9999, 1, 0, 8};
    char* const pool = memory.counting().address();
    char* const pages = pool + 2 * PAGES * PAGE;
    Array<short> const before = memory;
    run(errands::pages(moved.tensor, table.tensor, {keys.tensor}, container.tensor, container.tensor, nullptr),
        {moved.address(), table.address(), nullptr, keys.address(), pages, pool, is_near ? pool : nullptr});
    for_each_index({3, 2, 12, 8}, [&](Dims const& i) {
        Dims const entry{i[0], 0, i[2] / 4};
        int64_t const length = keys.at({i[0]});
        short const found = memory.at({moved.at(entry), i[1], i[2] % 4, i[3]});
        if (i[2] < length) REQUIRE(found == memory.at({PAGES + table.at(entry), i[1], i[2] % 4, i[3]}));
        // Whole pages beyond the length repeat the last one, whose values are finite.
        if (i[2] >= length) REQUIRE(moved.at(entry) < PAGES);
        if (i[2] >= length && i[2] / 4 == std::max<int64_t>(length - 1, 0) / 4) REQUIRE(found == 0);
    });
    CHECK(std::equal(before.values.begin() + PAGES * PAGE, before.values.end(), memory.values.begin() + PAGES * PAGE));
}

inline Array<float> floats(Dims const& dims, std::vector<float> const& values) {
    Array<float> made(Type::FLOAT, dims);
    made.values = values;
    return made;
}

TEST_CASE("the product kernel takes scalars by address and by value", "[kernels]") {
    Array<float> to = floats({1}, {9}), stored = floats({1}, {3}), passed = floats({1}, {0});
    passed.tensor->set_is_pass_by_value(true);
    run(errands::product(to.tensor, {stored.tensor, nullptr, passed.tensor}, 0.5),
        {to.address(), stored.address(), nullptr, same_bits<char*>(uint64_t{__float_as_uint(-4)})});
    CHECK(to.values[0] == -6);
}

TEST_CASE("the quotient kernel divides a scalar that is passed by value by a stored one", "[kernels]") {
    Array<float> to = floats({1}, {9}), stored = floats({1}, {8}), passed = floats({1}, {0});
    passed.tensor->set_is_pass_by_value(true);
    run(errands::quotient(to.tensor, passed.tensor, stored.tensor),
        {to.address(), same_bits<char*>(uint64_t{__float_as_uint(-4)}), stored.address()});
    CHECK(to.values[0] == -0.5F);
}

TEST_CASE("the rescale kernel widens every code of FP8, and narrows it again", "[kernels]") {
    bool const is_e4m3 = GENERATE(true, false);
    Type const type = is_e4m3 ? Type::FP8_E4M3 : Type::FP8_E5M2;
    Array<unsigned char> codes(type, {2, 2, 8, 8}), again = codes;
    Array<unsigned short> wide(Type::BFLOAT16, {2, 2, 8, 8}, {128, 8, 16, 1});
    codes.counting();
    run(errands::rescale(wide.tensor, codes.tensor, {}, nullptr, nullptr, nullptr), {wide.address(), codes.address()});
    run(errands::rescale(again.tensor, wide.tensor, {}, nullptr, nullptr, nullptr), {again.address(), wide.address()});
    for_each_index({2, 2, 8, 8}, [&](Dims const& i) {
        float const right = from_half(__nv_cvt_fp8_to_halfraw(codes.at(i), is_e4m3 ? __NV_E4M3 : __NV_E5M2).x);
        float const found = __uint_as_float(unsigned{wide.at(i)} << 16);
        REQUIRE((found == right || (std::isnan(found) && std::isnan(right))));
        if (std::isfinite(right)) REQUIRE(again.at(i) == codes.at(i));
    });
}

TEST_CASE("the rescale kernel applies each row's factor, and takes the amax within the lengths", "[kernels]") {
    bool const is_ragged = GENERATE(true, false);
    Array<int> lengths = column({2, 1}), starts = column({0, 12, 18});
    Array<float> from(Type::FLOAT, {2, 2, 3, 3}), to(Type::FLOAT, {2, 2, 3, 3}, {18, 3, 6, 1});
    Array<float> factors(Type::FLOAT, {2, 2, 3, 1}), scale = floats({1}, {-2}), amax = floats({1}, {0});
    if (is_ragged) to.tensor->set_ragged_offset(starts.tensor), to.values = std::vector<float>(18);
    run(errands::rescale(to.tensor, from.counting().tensor, {lengths.tensor}, amax.tensor, factors.counting().tensor,
                         scale.tensor),
        {to.address(), from.address(), is_ragged ? starts.address() : nullptr, nullptr, lengths.address(),
         amax.address(), factors.address(), scale.address()});
    for_each_index({2, 2, 3, 3}, [&](Dims const& i) {
        float const right = i[2] < lengths.at({i[0]}) ? -2 * from.at(i) * factors.at({i[0], i[1], i[2]}) : 0;
        if (right != 0 || !is_ragged) REQUIRE(to.at({0, i[1], i[2] + i[0] * (is_ragged ? 2 : 3), i[3]}) == right);
    });
    CHECK(amax.values[0] == 30 * 10);
}

TEST_CASE("the rescale kernel gathers the pages within each length", "[kernels]") {
    Array<int> lengths = column({6, 1}), table(Type::INT32, {2, 1, 2, 1});
    Array<float> pages(Type::FLOAT, {3, 2, 4, 8}), to(Type::FLOAT, {2, 2, 7, 8});
    table.values = {2, 0, 1, 9999};
    run(errands::rescale(to.tensor, pages.counting().tensor, {lengths.tensor}, nullptr, nullptr, nullptr, table.tensor),
        {to.address(), pages.address(), nullptr, nullptr, lengths.address(), table.address()});
    for_each_index({2, 2, 7, 8}, [&](Dims const& i) {
        REQUIRE(to.at(i) ==
                (i[2] < lengths.at({i[0]}) ? pages.at({table.at({i[0], 0, i[2] / 4}), i[1], i[2] % 4, i[3]}) : 0));
    });
}

TEST_CASE("the softmax kernel brings a sink into the statistics", "[kernels]") {
    // The rows: keys above the sink, keys below it, no keys, and padding.
    Dims const dims{1, 1, 4, 1};
    Array<float> top = floats(dims, {2, 0, -INFINITY, NAN}), sum = floats(dims, {3, 2, 0, NAN});
    Array<float> stats(Type::FLOAT, dims), shares = stats, logit = floats({1}, {1}), amax = floats({1}, {0}),
                                           factor = floats({1}, {5});
    Array<int> lengths = column({3});
    run(errands::softmax({top.tensor, sum.tensor, stats.tensor}, shares.tensor, {lengths.tensor}, logit.tensor,
                         amax.tensor, factor.tensor, false),
        {top.address(), sum.address(), stats.address(), shares.address(), lengths.address(), logit.address(),
         amax.address(), factor.address()});
    double const keys[] = {3 * std::exp(2.0), 2, 0}, e = std::exp(1.0);
    for (size_t i = 0; i < 3; ++i) {
        CHECK(stats.values[i] == Catch::Approx(std::log(keys[i] + e)));
        CHECK(shares.values[i] == Catch::Approx(5 * keys[i] / (keys[i] + e)));
        CHECK(top.values[i] == (i ? 1 : 2));
        CHECK(sum.values[i] * std::exp(top.values[i]) == Catch::Approx(keys[i] + e));
    }
    CHECK(amax.values[0] == Catch::Approx(e * e / (keys[0] + e)));
    CHECK(stats.values[3] == -1);
}

TEST_CASE("the sink kernel's parts sum to the gradient, from the rows within the lengths", "[kernels]") {
    int64_t const width = GENERATE(3, 16), longest = GENERATE(3, 300);
    Array<int> lengths = column({static_cast<int>(longest), 0, 1});
    Array<int> starts = column({0, lengths.values[0], lengths.values[0], lengths.values[0] + 1});
    Dims const dims{3, 2, longest, width};
    Array<unsigned short> o(Type::BFLOAT16, dims), d_out(Type::HALF, dims, {2 * longest * width, width, 2 * width, 1});
    Array<float> stats(Type::FLOAT, {3, 2, longest, 1}, {2 * longest, 1, 2, 1});
    Array<float> parts(Type::FLOAT, errands::sink_parts(dims)), logits = floats({2}, {1, 2}), factor = floats({1}, {3});
    d_out.tensor->set_ragged_offset(starts.tensor).set_ragged_offset_multiplier(2 * width);
    stats.tensor->set_ragged_offset(starts.tensor).set_ragged_offset_multiplier(2);
    d_out.values = std::vector<unsigned short>(static_cast<size_t>((longest + 1) * 2 * width));
    stats.values = std::vector<float>(static_cast<size_t>((longest + 1) * 2));
    double right[2] = {};
    for_each_index(dims, [&](Dims const& i) {
        if (i[2] >= lengths.at({i[0]})) return;
        auto const x = static_cast<float>((i[1] + i[2] + i[3]) % 7), y = static_cast<float>(i[0] + i[3] % 5 + 1);
        Dims const packed{0, i[1], starts.at({i[0]}) + i[2]};
        o.at(i) = static_cast<unsigned short>(__float_as_uint(x) >> 16);
        d_out.at({0, i[1], packed[2], i[3]}) = to_half(y);
        stats.at(packed) = static_cast<float>(2 + i[1] + packed[2] % 3);
        right[i[1]] -= 3 * x * y * std::exp(logits.at({i[1]}) - stats.at(packed));
    });
    run(errands::sink(parts.tensor, o.tensor, d_out.tensor, stats.tensor, {lengths.tensor}, logits.tensor,
                      factor.tensor),
        {parts.address(), o.address(), nullptr, starts.address(), lengths.address(), d_out.address(), logits.address(),
         factor.address(), stats.address(), starts.address()});
    auto const middle = parts.values.begin() + parts.tensor->get_volume() / 2;
    CHECK(std::accumulate(parts.values.begin(), middle, 0.0) == Catch::Approx(right[0]));
    CHECK(std::accumulate(middle, parts.values.end(), 0.0) == Catch::Approx(right[1]));
}

}  // namespace on_cpu
