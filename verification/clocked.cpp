// Goes in front of cocotb's own main. While a run lasts the clock is toggled here, which is
// several times quicker than a pass through cocotb's loop for every edge.

#include "Vtop.h"

struct Clocked : Vtop {
    using Vtop::Vtop;

    void eval_step() {
        Vtop::eval_step();
        while (busy && !contextp()->gotFinish())
            for (int level : {0, 1}) aclk = level, Vtop::eval_step();
    }
};

#define Vtop Clocked
