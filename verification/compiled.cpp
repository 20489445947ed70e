// Streams samples through compiled.v.j2 at full rate. Run by compiled.py.
//
// Arguments: the result beats to wait for, the beats in a sample, the bytes in one of those, and
// the cycles to wait for a result. In: the beats. Out: the result beats, padded to 32-bit words.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "Vtop.h"
#include "verilated.h"

double sc_time_stamp() { return 0; }

// A port is a little-endian integer or an array of words, so bytes go straight in and out.
int main(int, char** argv) {
    const int64_t due = atoll(argv[1]), pixels = atoll(argv[2]), bytes = atoll(argv[3]);
    const int64_t patience = atoll(argv[4]);
    setvbuf(stdin, nullptr, _IOFBF, 1 << 16);
    Verilated::threadContextp()->threads(1);
    Vtop core;
    for (int edge = 0; edge < 4; edge++) core.aclk = edge & 1, core.eval();
    core.start = 1;

    uint32_t result[(sizeof core.m_axis_tdata + 3) / 4] = {};
    for (int64_t taken = 0, pixel = 0, idle = 0; taken < due && idle++ < patience;) {
        if (core.wanted && (core.next_valid = fread(&core.next_data, bytes, 1, stdin))) {
            core.next_last = ++pixel == pixels;
            if (core.next_last) pixel = 0;
        }
        if (core.m_axis_tvalid) {
            std::memcpy(result, &core.m_axis_tdata, sizeof core.m_axis_tdata);
            fwrite(result, sizeof result, 1, stdout);
            taken++, idle = 0;
        }
        for (int edge = 0; edge < 2; edge++) core.aclk = edge, core.eval();
    }
    core.final();
}
