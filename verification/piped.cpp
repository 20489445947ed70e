// Toggles the clock of a harness that takes its orders from standard input, until it finishes.

#include "Vtop.h"
#include "verilated.h"

double sc_time_stamp() { return 0; }

int main(int argc, char** argv) {
    VerilatedContext& context = *Verilated::threadContextp();
    context.commandArgs(argc, argv);
    context.threads(1);
    Vtop top;
    while (!context.gotFinish())
        for (int level : {0, 1}) top.aclk = level, top.eval_step();
    top.final();
}
