"""Names that every Verilog and SystemVerilog tool takes without escaping."""

import re
from collections import Counter

from sqnet.graph.errors import InputError

MAX_TOP_LENGTH = 48

# IEEE 1800-2017, then the words that Icarus and Verilator reserve besides.
_RESERVED = """
accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before
begin bind bins binsof bit break buf bufif0 bufif1 byte case casex casez cell chandle checker class
clocking cmos config const constraint context continue cover covergroup coverpoint cross deassign
default defparam design disable dist do edge else end endcase endchecker endclass endclocking
endconfig endfunction endgenerate endgroup endinterface endmodule endpackage endprimitive endprogram
endproperty endsequence endspecify endtable endtask enum event eventually expect export extends
extern final first_match for force foreach forever fork forkjoin function generate genvar global
highz0 highz1 if iff ifnone ignore_bins illegal_bins implements implies import incdir include
initial inout input inside instance int integer interconnect interface intersect join join_any
join_none large let liblist library local localparam logic longint macromodule matches medium
modport module nand negedge nettype new nexttime nmos nor noshowcancelled not notif0 notif1 null or
output package packed parameter pmos posedge primitive priority program property protected pull0
pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase randsequence
rcmos real realtime ref reg reject_on release repeat restrict return rnmos rpmos rtran rtranif0
rtranif1 s_always s_eventually s_nexttime s_until s_until_with scalared sequence shortint shortreal
showcancelled signed small soft solve specify specparam static string strong strong0 strong1 struct
super supply0 supply1 sync_accept_on sync_reject_on table tagged task this throughout time
timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1 triand trior trireg type typedef union
unique unique0 unsigned until until_with untyped use uwire var vectored virtual void wait wait_order
wand weak weak0 weak1 while wildcard wire with within wor xnor xor
bool mailbox process semaphore std wone wreal
"""
KEYWORDS = frozenset(_RESERVED.split())

# Verilator refuses a top module that is named like one of its signals.
_OWN_SIGNALS = r"aclk|aresetn|[sm]_axis_t(data|valid|ready|last)|w_(addr|data|en|ready)"


def check_top(name: str) -> None:
    """Refuse a name for the top module that a tool would, or that another core's modules have."""
    # Inner modules are `<top>__<path>`, which no top can then equal.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name):
        problem = "must start with a letter and hold only letters, digits and single underscores"
    elif len(name) > MAX_TOP_LENGTH:
        problem = f"is longer than {MAX_TOP_LENGTH} characters"
    elif name in KEYWORDS:
        problem = "is a reserved word in Verilog or SystemVerilog"
    elif re.fullmatch(_OWN_SIGNALS, name):
        problem = "is the name of one of its ports"
    else:
        return
    raise InputError(f"the top module's name {name!r} {problem}; try one like 'my_core'")


class Namespace:
    """Hands out legal names, each once, and none of those ``taken``."""

    def __init__(self, *taken: str) -> None:
        self._taken = {*KEYWORDS, *taken}
        self._repeats: Counter[str] = Counter()

    def claim(self, wish: str) -> str:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", wish)) or "unnamed"
        name = stem = stem if stem[0].isalpha() else f"n{stem}"
        while name in self._taken:
            self._repeats[stem] += 1
            name = f"{stem}_{self._repeats[stem]}"
        self._taken.add(name)
        return name
