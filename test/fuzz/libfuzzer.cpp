// libFuzzer's entry points. `--reader=NAME` chooses the target; libFuzzer leaves arguments with two dashes alone.
#include "targets.h"

namespace {
fuzz::Target const* chosen_target = nullptr;
}

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

int LLVMFuzzerInitialize(int* count, char*** arguments) {
    for (int i = 1; i < *count; ++i) {
        for (auto const& target : fuzz::TARGETS) {
            if ((*arguments)[i] == std::string("--reader=") + target.name) chosen_target = &target;
        }
    }
    if (chosen_target) return 0;
    std::fputs("give --reader=json, --reader=blob or --reader=cache\n", stderr);
    std::exit(2);
}

int LLVMFuzzerTestOneInput(uint8_t const* data, size_t size) {
    chosen_target->read({data, data + size});
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
    fuzz::Random random(seed);
    std::string const input(data, data + size);
    std::string const edited = random.one_in(3) ? input : chosen_target->edit(input, random);
    if (edited == input || edited.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
    std::copy(edited.begin(), edited.end(), data);
    return edited.size();
}
}
